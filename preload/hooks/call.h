// A call that we have intercepted, as machine words. Every hooked function takes only integers or
// pointers, so one form forwards them all untouched, with no header and whatever their exact types
// are in this version of the library.
#pragma once

#include <array>
#include <cstdint>
#include <tuple>

#include "preload/scope.h"

#define WHYOOM_WORD_PARAMETERS Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h
#define WHYOOM_WORDS a, b, c, d, e, f, g, h
#define WHYOOM_MORE_WORD_PARAMETERS Word i, Word j, Word k, Word l, Word m, Word n, Word o, Word p
#define WHYOOM_MORE_WORDS i, j, k, l, m, n, o, p

namespace whyoom {

using Word = uint64_t;

template <size_t Count>
struct CallOf {
  using Words = std::array<Word, Count>;

  void* definition;
  Words words;
  const void* caller = nullptr;

  Word forward() const {
    return std::apply(
        [&](auto... word) {
          return reinterpret_cast<Word (*)(decltype(word)...)>(definition)(word...);
        },
        words);
  }

  Word forward_in(Scope& scope) const { return call_in(scope, definition, words); }

  template <typename T>
  T* pointer(size_t index) const {
    return reinterpret_cast<T*>(words[index]);
  }
};

using Call = CallOf<8>;
using WideCall = CallOf<16>;

}  // namespace whyoom
