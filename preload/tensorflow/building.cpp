#include "preload/tensorflow/building.h"

#include "preload/xla/wire.h"

namespace whyoom::tensorflow {
namespace {

// The tensors that the Python function which makes a node was given.
std::vector<const void*> inputs_of_node() {
  std::vector<const void*> inputs;
  const python::Frame frame = python::Frame::innermost();
  if (!frame) return inputs;
  const python::KeepException keep_exception;
  python::for_each_item(frame.local("inputs"), [&](python::Object* /*key*/, python::Object* input) {
    inputs.push_back(input);
    python::for_each_item(
        input, [&](python::Object* /*key*/, python::Object* one) { inputs.push_back(one); });
  });
  return inputs;
}

}  // namespace

// TensorFlow reuses an operator's object, and drops one whose next input is wrong.
void Building::add_inputs(Graphs& graphs, const void* op, Observer::Tensors handles) {
  const python::Frame frame = python::Frame::innermost();
  if (op != op_ || (frame && !op_position_.is_at(frame))) {
    op_ = op;
    op_position_ = python::Position::now();
    eager_.seen = observer_.eager_op(graphs);
    eager_.inputs.clear();
  }
  if (eager_.seen.is_for_tape)
    eager_.inputs.insert(eager_.inputs.end(), handles.begin(), handles.end());
}

Building::EagerOp Building::finish_op(Graphs& graphs, const void* op) {
  add_inputs(graphs, op, {});
  op_ = nullptr;
  return std::move(eager_);
}

void Building::begin_node(const void* description, Graph graph, std::string_view type,
                          std::string_view name) {
  description_ = description;
  graph_ = graph;
  type_ = type;
  name_ = name;
  is_observed_ = false;
}

bool Building::observe_node(Graphs& graphs, const void* description) {
  if (description != description_ || std::exchange(is_observed_, true)) return false;
  const Observer::Seen seen = observer_.graph_node(graphs, graph_, name_);
  graphs.add_node(graph_, name_, type_, seen.site);
  graphs.add_callee(graph_, name_, type_);  // a function may serve as a type
  if (seen.is_for_tape) observer_.record_for_tape(seen, type_, inputs_of_node(), {});
  return seen.has_optimizer;
}

void Building::add_attribute(Graphs& graphs, const void* description, std::string_view value) {
  constexpr int kFunctionField = 10;
  constexpr int kNameField = 1;
  if (description != description_) return;
  const std::string_view function =
      xla::field_of(xla::field_of(value, kFunctionField).bytes, kNameField).bytes;
  if (!function.empty()) graphs.add_callee(graph_, name_, function);
}

}  // namespace whyoom::tensorflow
