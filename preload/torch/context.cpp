#include "preload/torch/context.h"

#include <algorithm>

#include "preload/thread_state.h"

namespace whyoom::torch {
namespace {

using journal::Phase;
using journal::Role;
using Frames = std::span<const python::StackFrame>;

bool has_mark(Frames frames, python::Mark mark) {
  return std::any_of(frames.begin(), frames.end(),
                     [&](const python::StackFrame& frame) { return frame.mark == mark; });
}

// Sets the layer from the innermost module in progress, and returns that module's frame.
const python::StackFrame* find_layer(Frames frames, Modules& modules, Context& context) {
  const python::StackFrame* loose = nullptr;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    context.in_compiled_code |=
        (frame->mark == kCompiledCode || frame->mark == kGeneratedCode) && loose == nullptr;
    if (frame->mark != kModuleCall && frame->mark != kModuleMove && frame->mark != kForward)
      continue;
    const python::Object* module = frame->frame.self();
    const auto info = modules.find(module);
    if (!info && (module == nullptr || frame->mark == kForward)) continue;
    if (info && info->is_loose && loose != nullptr) continue;
    context.site.layer = info ? info->layer : 0;
    context.in_compiled_code |= info && info->is_scripted;
    context.site.layer_missed = !info || context.in_compiled_code;
    context.unnamed_module = info ? nullptr : module;
    // A loose module is part of whichever layer calls it.
    if (!info || !info->is_loose) return &*frame;
    loose = &*frame;
  }
  return loose;
}

// `frames` are those inside the innermost module.
void find_compiled_layer(Frames frames, CompiledLayers& compiled, Recorder& recorder,
                         Context& context) {
  const auto generated = std::find_if(frames.rbegin(), frames.rend(), [](const auto& frame) {
    return frame.mark == kGeneratedCode;
  });
  if (generated == frames.rend()) return;
  const GeneratedLine place = GeneratedLine::of(generated->frame, context.site.layer);
  if (const auto layer = compiled.layer_at(place, recorder)) {
    context.site.layer = *layer;
    context.site.layer_missed = false;
  } else {
    context.site.layer_missed = true;
    context.unnamed_line = place;
  }
}

// A checkpointed method is recomputed with no module call on the stack, but still has its `self`.
void find_recomputed_layer(Frames frames, Modules& modules, Context& context) {
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    if (const auto info = modules.find(frame->frame.self())) {
      context.site.layer = info->layer;
      context.site.layer_missed = false;
      return;
    }
  }
}

// `Module._apply` hands each tensor to a function of one argument.
Role role_of_moved_tensor(Frames frames, const python::StackFrame* move) {
  const bool has_callee = move != &frames.back();
  const python::Object* source = has_callee ? move[1].frame.self() : nullptr;
  return source != nullptr && python::has_base_named(source, "Parameter") ? Role::kParameter
                                                                          : Role::kOther;
}

bool in_optimizer(Frames frames) {
  for (auto frame = frames.rbegin(); frame != frames.rend() && frame->mark != kClosure; ++frame) {
    if (frame->mark == kOptimizerStep) return true;
  }
  return false;
}

}  // namespace

Context locate(Recorder& recorder, ThreadState& thread, Modules& modules,
               CompiledLayers& compiled) {
  const NodeScope* node = find_scope<NodeScope>();
  const python::Stack stack =
      node != nullptr ? thread.python.capture(recorder, node->boundary, node->forward.stack)
                      : thread.python.capture(recorder);
  const Frames frames = stack.frames;
  Context context;
  context.site = node != nullptr ? node->forward : Site{0, 0, stack.id == 0};
  context.site.stack = stack.id;
  if (!frames.empty()) {
    context.position = journal::mix(stack.id, frames.back().instruction);
    context.call_site = reinterpret_cast<uintptr_t>(frames.back().code) + frames.back().instruction;
  }
  context.compiling = has_mark(frames, kCompiler);
  const python::StackFrame* module = find_layer(frames, modules, context);
  const Frames inner(module != nullptr ? module + 1 : frames.data(), frames.data() + frames.size());
  if (context.in_compiled_code) find_compiled_layer(inner, compiled, recorder, context);

  // Part of a graph, as a loss is, though in no module.
  const bool makes_graph =
      node == nullptr && !frames.empty() && context.position == thread.activity.last_node_position;
  context.is_recorded = makes_graph;
  if (module != nullptr && module->mark == kModuleMove) {
    context.role = role_of_moved_tensor(frames, module);
  } else if (module != nullptr || makes_graph) {
    // The first run of a checkpointed method has to agree with the second.
    if (!context.in_compiled_code && has_mark(inner, kCheckpoint))
      find_recomputed_layer(inner, modules, context);
    context.role = Role::kActivation;
    context.phase = Phase::kForward;
  } else if (node != nullptr && has_mark(frames, kCheckpoint)) {
    find_recomputed_layer(frames, modules, context);
    context.role = Role::kActivation;
  } else if (in_optimizer(frames)) {
    context.role = Role::kOptimizer;
    context.phase = Phase::kOptimizer;
  } else if (node != nullptr) {
    context.role = Role::kGradient;
    context.node = node;
    if (!frames.empty()) context.node_function = frames.front().frame;
  }
  if (node != nullptr) context.phase = Phase::kBackward;
  if (!frames.empty() && frames.back().mark == kCommunication) context.role = Role::kCommunication;
  modules.sharding().refine(frames, context);
  return context;
}

}  // namespace whyoom::torch
