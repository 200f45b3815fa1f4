// The Python stacks that a thread has met, as far as the same frames always mean the same. Most do,
// and then nothing but the module has to be looked up again.
#pragma once

#include "preload/python/signature.h"
#include "preload/python/stack.h"

namespace whyoom::torch {

struct PlainStack {
  static constexpr uint8_t kNoModule = UINT8_MAX;

  journal::Id id = 0;
  uint8_t module = kNoModule;  // the innermost frame whose `self` may be one
  bool in_optimizer = false;
};

class PlainStacks {
 public:
  // Reads the frames inside `boundary`, which lie on top of the stack `base`. Null if they are new
  // or not plain. The answer holds until the next call.
  const PlainStack* find(python::Frame innermost, python::Frame boundary, journal::Id base) {
    read(innermost, boundary, base);
    if (!is_read_) [[unlikely]]
      return nullptr;
    if (frames_.size() == 0) [[unlikely]]
      return &(without_frames_ = {base});
    const Known* known = known_.find(hash_);
    if (known == nullptr || known->fingerprint != frames_.fingerprint(known->replaceable))
        [[unlikely]]
      return nullptr;
    return &known->stack;
  }

  // A module's callers stand still until it returns, so they are read once, as it begins. True if
  // another module is known to be among them.
  bool begin_call(python::Frame call, python::Frame boundary, journal::Id base);

  // These two are about the stack that was last looked for. Its frames may end at a call.
  const python::Signature& frames() const { return frames_; }
  void remember_if_plain(const python::Stack& stack, bool in_optimizer);

 private:
  struct Known {
    python::Signature::FrameSet replaceable;
    uint64_t fingerprint;
    PlainStack stack;
  };

  // A later call whose frame has the same address replaces this as it begins.
  struct Call {
    uintptr_t frame;
    uint64_t callers;  // their hash
    int instruction;   // at which it began
  };
  static constexpr size_t kCalls = 256;

  Call& place_of(python::Frame call) { return calls_[call.address() / kCacheLine % kCalls]; }
  void read(python::Frame innermost, python::Frame boundary, journal::Id base);

  journal::FlatMap<Known> known_;
  uint64_t hash_ = 0;
  bool is_read_ = false;
  bool ends_at_call_ = false;
  PlainStack without_frames_;
  python::Signature frames_;
  std::array<Call, kCalls> calls_{};
};

}  // namespace whyoom::torch
