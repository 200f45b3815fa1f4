// A call that we have intercepted, as machine words. Every hooked function takes at most eight
// integers or pointers, so one form forwards them all untouched, with no header and whatever their
// exact types are in this version of the library.
#pragma once

#include <array>
#include <cstdint>

#include "preload/scope.h"

#define WHYOOM_WORD_PARAMETERS Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h
#define WHYOOM_WORDS a, b, c, d, e, f, g, h

namespace whyoom {

using Word = uint64_t;

struct Call {
  using Words = std::array<Word, 8>;

  void* definition;
  Words words;

  Word forward() const {
    const auto [WHYOOM_WORDS] = words;
    return reinterpret_cast<Word (*)(WHYOOM_WORD_PARAMETERS)>(definition)(WHYOOM_WORDS);
  }

  Word forward_in(Scope& scope) const {
    Word result = 0;
    run_in(scope, [&] { result = forward(); });
    return result;
  }

  template <typename T>
  T* pointer(size_t index) const {
    return reinterpret_cast<T*>(words[index]);
  }
};

}  // namespace whyoom
