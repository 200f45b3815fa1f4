// Shapes as varints, so that nearly all fit inside their slot and none grows the journal.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace whyoom::journal {

// Returns the bytes needed. If that is more than `out` holds, `out` is incomplete.
inline size_t pack_shape(std::span<const int64_t> shape, std::span<uint8_t> out) {
  size_t size = 0;
  for (const int64_t dimension : shape) {
    auto rest = static_cast<uint64_t>(dimension);
    // One byte or two, without a branch between them.
    if (rest < 1 << 14 && size + 2 <= out.size()) [[likely]] {
      const size_t is_long = rest > 0x7f ? 1 : 0;
      out[size] = (rest & 0x7f) | is_long << 7;
      out[size + 1] = rest >> 7;
      size += 1 + is_long;
      continue;
    }
    do {
      if (size < out.size()) out[size] = (rest & 0x7f) | (rest > 0x7f ? 0x80 : 0);
      ++size;
      rest >>= 7;
    } while (rest != 0);
  }
  return size;
}

inline std::vector<int64_t> unpack_shape(std::span<const uint8_t> packed) {
  std::vector<int64_t> shape;
  uint64_t dimension = 0;
  unsigned shift = 0;
  for (const uint8_t byte : packed) {
    if (shift < 64) dimension |= uint64_t{byte & 0x7fU} << shift;
    shift += 7;
    if (byte < 0x80) {
      shape.push_back(static_cast<int64_t>(dimension));
      dimension = shift = 0;
    }
  }
  return shape;
}

}  // namespace whyoom::journal
