#include "preload/torch/plain_stacks.h"

#include "preload/torch/marks.h"

namespace whyoom::torch {

WHYOOM_HOT_APART void PlainStacks::read(python::Frame innermost, python::Frame boundary,
                                        journal::Id base) {
  const python::Object* call_code = module_call_code();
  is_read_ = frames_.read(innermost, boundary, base, call_code);
  hash_ = frames_.hash();
  ends_at_call_ = frames_.ends_at_last_code();
  if (!ends_at_call_) [[unlikely]]
    return;
  const python::Frame last = frames_[frames_.size() - 1];
  const Call& call = place_of(last);
  if (call.frame == last.address() && last.instruction() >= call.instruction) [[likely]] {
    hash_ = journal::mix(hash_, call.callers);
    return;
  }
  rarely([&] {
    is_read_ = frames_.read(innermost, boundary, base, nullptr);
    hash_ = frames_.hash();
    ends_at_call_ = false;
  });
}

bool PlainStacks::begin_call(python::Frame call, python::Frame boundary, journal::Id base) {
  if (call == boundary) return false;  // it began before the autograd node that it is running
  read(call.caller(), boundary, base);
  place_of(call) = is_read_ ? Call{call.address(), journal::mix(hash_, frames_.fingerprint()),
                                   call.instruction()}
                            : Call{};
  return ends_at_call_;
}

void PlainStacks::remember_if_plain(const python::Stack& stack, bool in_optimizer) {
  constexpr size_t kMostKnown = 16 << 10;
  const size_t size = stack.frames.size();
  if (!is_read_ || size == 0 || (ends_at_call_ ? size < frames_.size() : size != frames_.size()))
    return;
  Known known{0, 0, {.id = stack.id, .in_optimizer = in_optimizer}};
  bool is_outside_module = false;
  for (size_t at = 0; at < size; ++at) {
    const python::StackFrame& frame = stack.frames[size - 1 - at];
    if (!frame.installed && at < frames_.size())
      known.replaceable |= python::Signature::FrameSet{1} << at;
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
  known_.put(hash_, known);
}

}  // namespace whyoom::torch
