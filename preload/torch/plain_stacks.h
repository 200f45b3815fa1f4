// The Python stacks that a thread has met, as far as the same frames always mean the same. Most do,
// and then nothing but the module has to be looked up again.
#pragma once

#include <optional>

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
  // Reads the frames inside `boundary`, which lie on top of the stack `base`.
  std::optional<PlainStack> find_current(python::Frame boundary, journal::Id base) {
    is_read_ = frames_.read(boundary, base);
    if (!is_read_) return std::nullopt;
    if (frames_.size() == 0) return PlainStack{base};
    const Known* known = known_.find(frames_.hash());
    if (known == nullptr || known->fingerprint != frames_.fingerprint(known->replaceable))
      return std::nullopt;
    return known->stack;
  }

  // These two are about the stack that was last looked for.
  const python::Signature& frames() const { return frames_; }
  void remember_if_plain(const python::Stack& stack, bool in_optimizer);

 private:
  struct Known {
    python::Signature::FrameSet replaceable;
    uint64_t fingerprint;
    PlainStack stack;
  };

  journal::FlatMap<Known> known_;
  bool is_read_ = false;
  python::Signature frames_;
};

}  // namespace whyoom::torch
