#include "preload/tensorflow/observer.h"

#include <algorithm>

#include "preload/tensorflow/library.h"
#include "preload/tensorflow/marks.h"

namespace whyoom::tensorflow {
namespace {

using journal::Phase;
using journal::Role;
using python::attribute;
using python::Frame;
using python::item;
using python::Object;
using python::Owned;
using python::StackFrame;
using python::text_or_empty;
using Frames = std::span<const StackFrame>;

struct Line {
  std::string file;
  std::string function;
  int number;
};

int integer_or_zero(Object* object) {
  return object != nullptr && python::is_integer(object)
             ? static_cast<int>(python::api()->PyLong_AsSsize_t(object))
             : 0;
}

// AutoGraph runs a rewritten copy of the user's function, which carries a map to the original:
// {(file, line): ((file, line, column), function, ...)}.
void map_to_source(Frame frame, Line& line) {
  for (bool found = false; frame && !found; frame = frame.caller()) {
    if (!frame.is_named("converted_call")) continue;
    python::for_each_item(
        attribute(frame.local("converted_f"), "ag_source_map"), [&](Object* from, Object* to) {
          if (found || integer_or_zero(item(from, 1)) != line.number ||
              text_or_empty(item(from, 0)) != line.file)
            return;
          found = true;
          const std::string function = text_or_empty(item(to, 1));
          line = {text_or_empty(item(item(to, 0), 0)), function.empty() ? line.function : function,
                  integer_or_zero(item(item(to, 0), 1))};
        });
  }
}

class SiteFrames final : public python::FrameTable {
 public:
  SiteFrames(Sites& sites, bool has_gil) : sites_(sites), has_gil_(has_gil) {}

  Entry intern(Frame frame, journal::Id caller, std::string_view file,
               std::string_view function) override {
    const auto is_generated = [](std::string_view name) {
      return name.find("__autograph_generated_file") != std::string_view::npos;
    };
    Line line{std::string(file), std::string(function), frame.line()};
    if (has_gil_ && is_generated(file)) map_to_source(frame, line);
    return {sites_.frame(caller, line.file, line.function, line.number),
            is_generated(line.file) ? python::Mark{kInstalled} : mark_of(line.file, line.function)};
  }

 private:
  Sites& sites_;
  bool has_gil_;
};

// The innermost frame with one of these marks, or null.
template <typename... Marks>
const StackFrame* innermost(Frames frames, Marks... marks) {
  const auto found = std::find_if(frames.rbegin(), frames.rend(), [&](const StackFrame& frame) {
    return ((frame.mark == marks) || ...);
  });
  return found != frames.rend() ? &*found : nullptr;
}

std::string first_text(Object* object, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string text = text_or_empty(attribute(object, name)); !text.empty()) return text;
  }
  return {};
}

std::string eager_scope() {
  Object* context = python::module_member("tensorflow.python.eager.context", "_context");
  return text_or_empty(Owned(attribute(context, "_thread_local_data"), "scope_name").get());
}

// An optimizer's slot belongs to the layer of the variable that it is for.
std::string layer_of_variable(Frames frames, Frame variable) {
  const StackFrame* slot = innermost(frames, kOptimizerSlot);
  const StackFrame* keras = innermost(frames, kKerasVariable);
  Object* named = slot != nullptr    ? slot->frame.local(1)
                  : keras != nullptr ? keras->frame.self()
                                     : nullptr;
  std::string path = first_text(named, {"_path", "path", "_handle_name", "_common_name", "_name"});
  if (path.empty()) path = text_or_empty(variable.local("name"));
  Parts parts = parts_of(path);
  std::erase_if(parts, [](std::string_view part) { return part.starts_with("replica_"); });
  if (!parts.empty()) parts.pop_back();
  return layer_of(std::move(parts));
}

uint64_t tensor_key(std::string_view type, const void* tensor) {
  return key_of(reinterpret_cast<uintptr_t>(tensor), type);
}
uint64_t output_key(std::string_view type, const void* tensor) { return ~tensor_key(type, tensor); }
uint64_t scope_hash(std::string_view scope) {
  return key_of(0, scope.substr(0, scope.find_last_not_of('/') + 1));
}

}  // namespace

// Whether one of TensorFlow's own functions opened this scope, as tf.nn.moments opens `moments`.
bool Observer::is_inner_scope(Frames frames, uint32_t stack, std::string_view part) {
  part = without_number(part);
  const uint64_t key = key_of(stack, part);
  if (const bool* known = inner_scopes_.find(key)) return *known;
  bool is_inner = false;
  for (auto frame = frames.rbegin(); frame != frames.rend() && frame->mark == kTensorFlow;
       ++frame) {
    is_inner |= frame->frame.is_named(part);
    const Owned constants(const_cast<Object*>(frame->code), "co_consts");
    python::for_each_item(constants.get(), [&](Object* /*key*/, Object* constant) {
      is_inner |= python::is_text(constant) && python::raw_text(constant) == part;
    });
  }
  inner_scopes_.put(key, is_inner);
  return is_inner;
}

// In a graph, the scope of the layer `dense` may be `dense_1`, which is another layer's name.
std::string Observer::layer_in_scope(const Maker& maker, Frames frames, uint32_t stack) {
  Parts parts = parts_of(maker.scope);
  if (!maker.has_gil || parts.empty()) return layer_of(std::move(parts));
  size_t named = 0;
  const Object* previous = nullptr;
  for (const StackFrame& frame : maker.graph != 0 ? frames : Frames()) {
    Object* layer = frame.mark == kLayerCall ? frame.frame.local("self") : nullptr;
    if (layer == nullptr || layer == std::exchange(previous, layer)) continue;
    const std::string name = first_text(layer, {"name", "_name"});
    const auto part = std::find_if(
        parts.begin() + static_cast<ptrdiff_t>(named), parts.end(),
        [&](std::string_view one) { return one == name || without_number(one) == name; });
    if (part == parts.end()) continue;
    *part = part->substr(0, name.size());
    named = part - parts.begin() + 1;
  }
  while (parts.size() > named && is_inner_scope(frames, stack, parts.back())) parts.pop_back();
  return layer_of(std::move(parts));
}

// _gradient_function(type, attributes, count, inputs, outputs, gradients, skipped, scope). A tensor
// is None there if the gradient does not need it.
std::optional<Site> Observer::forward_on_tape(const Maker& maker, Frame gradient) {
  const std::string type = text_or_empty(gradient.local(0));
  const std::string scope = text_or_empty(gradient.local(7));
  std::optional<Site> by_output;
  const Forward* by_input = nullptr;
  // An input leads to the last operator of this type that took it, so the earliest is the surest.
  python::for_each_item(gradient.local(3), [&](Object* /*key*/, Object* tensor) {
    if (tensor == python::api()->none) return;
    const void* handle = handle_of(tensor);
    const Forward* taker = forwards_.find(tensor_key(type, handle != nullptr ? handle : tensor));
    if (taker != nullptr && (by_input == nullptr || taker->serial < by_input->serial))
      by_input = taker;
  });
  if (Object* output = item(gradient.local(4), 0);
      output != nullptr && output != python::api()->none) {
    if (const void* handle = handle_of(output)) {
      if (const Forward* made = forwards_.find(output_key(type, handle))) by_output = made->site;
    } else if (maker.graph != 0) {
      by_output = maker.graphs.node(maker.graph,
                                    text_or_empty(Owned(Owned(output, "_op").get(), "name").get()));
    }
  }
  const Forward* by_scope = forwards_.find(key_of(scope_hash(scope), type));
  if (by_output) return by_output;
  if (by_scope != nullptr && by_scope->is_ambiguous == 0) return by_scope->site;
  if (by_input != nullptr && (by_scope == nullptr || by_scope->site.layer == by_input->site.layer))
    return by_input->site;
  return Site{.layer = by_scope != nullptr ? by_scope->site.layer
                                           : maker.sites.text(layer_of(parts_of(scope)))};
}

// A gradient takes the layer and the line of its forward operator.
void Observer::describe_backward(const Maker& maker, Frames frames, Site& site) {
  site.role = Role::kGradient;
  std::optional<Site> forward;
  const StackFrame* on_tape = innermost(frames, kTapeOperator);
  const StackFrame* in_graph = innermost(frames, kGraphGradients);
  if (const auto node = in_graph != nullptr && (on_tape == nullptr || on_tape < in_graph)
                            ? forward_node_of(maker.name)
                            : std::nullopt) {
    forward = maker.graphs.latest_node(maker.graph, joined(*node));
    if (!forward) forward = maker.graphs.site_from_name(maker.name);
  } else if (on_tape != nullptr && maker.has_gil) {
    forward = forward_on_tape(maker, on_tape->frame);
  }
  if (!forward) return;
  site.layer = forward->layer;
  if (forward->stack == 0) return;
  site.stack = forward->stack;
  site.has_user_line = forward->has_user_line;
}

Observer::Seen Observer::observe(const Maker& maker) {
  SiteFrames table(maker.sites, maker.has_gil);
  const python::Stack stack = (maker.has_gil ? with_gil_ : without_gil_).capture(table);
  const Frames frames = stack.frames;
  Seen seen;
  Site& site = seen.site;
  site.stack = stack.id;
  site.has_user_line = innermost(frames, kUser) != nullptr;
  site.layer_missed =
      maker.graph == 0 && !maker.has_gil && innermost(frames, kLayerCall) != nullptr;
  seen.has_optimizer =
      innermost(frames, kOptimizerStep, kOptimizerSlot, kOptimizerOther) != nullptr;
  if (const auto call = std::ranges::find(frames, kLayerCall, &StackFrame::mark);
      call != frames.end()) {
    seen.model = call->frame.self();
    seen.model_stack = call->id;
  }
  seen.is_for_tape = maker.has_gil && is_tape_recording();

  const StackFrame* purpose =
      innermost(frames, kVariable, kOptimizerSlot, kLayerCall, kCommunication, kOptimizerStep,
                kTapeOperator, kTape, kGraphGradients);
  const auto mark = purpose != nullptr ? static_cast<Mark>(purpose->mark) : kUser;
  const bool in_backward = innermost(frames, kTapeOperator, kTape, kGraphGradients) != nullptr;
  if (mark == kVariable || mark == kOptimizerSlot) {
    // `minimize` calls the model, which may make its variables then.
    const StackFrame* owner =
        innermost(frames, kUser, kLayerCall, kOptimizerStep, kOptimizerSlot, kOptimizerOther);
    site.role = owner != nullptr && owner->mark != kUser && owner->mark != kLayerCall
                    ? Role::kOptimizer
                    : Role::kParameter;
    if (maker.has_gil) site.layer = maker.sites.text(layer_of_variable(frames, purpose->frame));
  } else if (mark == kTapeOperator || mark == kTape || mark == kGraphGradients) {
    describe_backward(maker, frames, site);
    site.phase = Phase::kBackward;
  } else {
    site.layer = maker.sites.text(layer_in_scope(maker, frames, stack.id));
    if (mark == kOptimizerStep || mark == kCommunication) {
      site.role = mark == kOptimizerStep ? Role::kOptimizer : Role::kCommunication;
      if (innermost(frames, kOptimizerStep) != nullptr) site.phase = Phase::kOptimizer;
    } else if (seen.is_for_tape || maker.graph != 0 || site.layer != 0 || mark == kLayerCall) {
      site.role = Role::kActivation;
      site.phase = in_backward ? Phase::kBackward : Phase::kForward;
    }
  }
  seen.scopes = {scope_hash(maker.scope), scope_hash(maker.graph != 0 ? maker.name : maker.scope)};
  return seen;
}

Observer::Seen Observer::eager_op(Graphs& graphs) {
  if (python::api_with_gil() == nullptr) return observe({graphs.sites(), graphs, false, 0, {}, {}});
  const python::KeepException keep_exception;
  return observe({graphs.sites(), graphs, true, 0, {}, eager_scope()});
}

Observer::Seen Observer::graph_node(Graphs& graphs, Graph graph, std::string_view name) {
  if (python::api_with_gil() == nullptr)
    return observe({graphs.sites(), graphs, false, graph, name, scope_of(name)});
  const python::KeepException keep_exception;
  return observe({graphs.sites(), graphs, true, graph, name, scope_of(name)});
}

void Observer::record_for_tape(const Seen& seen, std::string_view type, Tensors inputs,
                               Tensors outputs) {
  const Forward forward{seen.site, ++serial_ & 0x7fffffff, 0};
  for (const void* tensor : inputs) forwards_.put(tensor_key(type, tensor), forward);
  for (const void* tensor : outputs) forwards_.put(output_key(type, tensor), forward);
  for (const uint64_t scope : seen.scopes) {
    Forward in_scope = forward;
    const Forward* other = forwards_.find(key_of(scope, type));
    in_scope.is_ambiguous =
        other != nullptr && (other->is_ambiguous != 0 || other->site.stack != seen.site.stack) ? 1
                                                                                               : 0;
    forwards_.put(key_of(scope, type), in_scope);
  }
}

}  // namespace whyoom::tensorflow
