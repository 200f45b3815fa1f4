#include "preload/torch/plain_stacks.h"

#include "preload/torch/marks.h"

namespace whyoom::torch {

void PlainStacks::remember_if_plain(const python::Stack& stack, bool in_optimizer) {
  constexpr size_t kMostKnown = 16 << 10;
  if (!is_read_ || stack.frames.empty() || stack.frames.size() != frames_.size()) return;
  Known known{0, 0, {.id = stack.id, .in_optimizer = in_optimizer}};
  bool is_outside_module = false;
  for (size_t at = 0; at < frames_.size(); ++at) {
    const python::StackFrame& frame = stack.frames[frames_.size() - 1 - at];
    if (!frame.installed) known.replaceable |= python::Signature::FrameSet{1} << at;
    if (frame.mark == kCompiler) return;
    if (is_outside_module) continue;
    if (frame.mark == kModuleCall || frame.mark == kForward) {
      if (known.stack.module == PlainStack::kNoModule) known.stack.module = at;
      is_outside_module = frame.mark == kModuleCall;
    } else if (frame.mark != kUnmarked && frame.mark != kOptimizerStep && frame.mark != kClosure) {
      return;
    }
  }
  known.fingerprint = frames_.fingerprint(known.replaceable);
  if (known_.size() >= kMostKnown) known_.clear();
  known_.put(frames_.hash(), known);
}

}  // namespace whyoom::torch
