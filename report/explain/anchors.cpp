#include "report/explain/anchors.h"

#include <algorithm>
#include <queue>

#include "report/explain/characters.h"

namespace whyoom::report::explain {
namespace {

// Column 0 is for the characters that are in no anchor.
constexpr uint8_t kFillerColumn = 1;

}  // namespace

Anchors::Anchors(std::span<const std::string> anchors) : width_(kFillerColumn + 1), endings_(1) {
  for (size_t c = 0; c < columns_.size(); ++c) {
    if (is_filler(static_cast<char>(c))) columns_[c] = kFillerColumn;
  }
  for (const std::string& anchor : anchors) {
    for (const unsigned char c : anchor) {
      if (columns_[c] == 0) columns_[c] = static_cast<uint8_t>(width_++);
    }
  }

  moves_.resize(width_);
  for (size_t index = 0; index < anchors.size(); ++index) {
    uint32_t state = 0;
    for (const unsigned char c : anchors[index]) {
      if (moves_[state + columns_[c]] == 0) {
        moves_[state + columns_[c]] = static_cast<uint32_t>(moves_.size());
        moves_.resize(moves_.size() + width_);
        endings_.emplace_back();
      }
      state = moves_[state + columns_[c]];
    }
    endings_[state / width_].push_back(static_cast<uint16_t>(index));
  }

  // Breadth first, each state with the state of its longest proper suffix.
  std::queue<std::pair<uint32_t, uint32_t>> waiting;
  for (waiting.emplace(0, 0); !waiting.empty(); waiting.pop()) {
    const auto [state, suffix] = waiting.front();
    std::vector<uint16_t>& endings = endings_[state / width_];
    for (const uint16_t index : endings_[suffix / width_]) endings.push_back(index);
    std::sort(endings.begin(), endings.end());
    for (uint32_t column = 0; column < width_; ++column) {
      const uint32_t fallback = state == 0 ? 0 : moves_[suffix + column];
      uint32_t& move = moves_[state + column];
      if (move != 0) waiting.emplace(move, fallback);
      if (move == 0) move = fallback;
    }
  }
  for (uint32_t& move : moves_) move |= endings_[move / width_].empty() ? 0 : kEndsAnchor;
  for (uint32_t state = 0; state < moves_.size(); state += width_) {
    moves_[state + kFillerColumn] = state;
  }
}

std::span<const uint16_t> Anchors::next(std::string_view text, size_t& at) {
  uint32_t state = state_;
  size_t position = at;
  while (position < text.size() && (state & kEndsAnchor) == 0) {
    state = moves_[state + columns_[static_cast<unsigned char>(text[position++])]];
  }
  at = position;
  state_ = state & ~kEndsAnchor;
  if (state == state_) return {};
  return endings_[state_ / width_];
}

}  // namespace whyoom::report::explain
