// Finds any of a set of strings in one pass, ignoring filler: an Aho-Corasick automaton.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace whyoom::report::explain {

class Anchors {
 public:
  // The anchors themselves hold no filler.
  explicit Anchors(std::span<const std::string> anchors);

  // Moves `at` past the next anchor that ends by the end of `text`. Returns the indices of all that
  // end there, ascending; none at the end of the text. One may have begun in an earlier call.
  std::span<const uint16_t> next(std::string_view text, size_t& at);
  void forget_partial_match() { state_ = 0; }

 private:
  // A state is the offset of its row in `moves_`. The top bit of a move says that an anchor ends.
  static constexpr uint32_t kEndsAnchor = 1U << 31;

  std::array<uint8_t, 256> columns_{};
  uint32_t width_ = 0;
  std::vector<uint32_t> moves_;
  std::vector<std::vector<uint16_t>> endings_;  // by row
  uint32_t state_ = 0;
};

}  // namespace whyoom::report::explain
