// Reads protocol buffers with no schema. Nothing is trusted: a message ends where it stops making
// sense. The real library would clash with the job's own copy, and throws.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace whyoom::xla {

struct Field {
  uint32_t number = 0;
  bool has_bytes = false;
  uint64_t integer = 0;
  std::string_view bytes;
};

inline bool read_varint(std::string_view& rest, uint64_t& value) {
  value = 0;
  for (unsigned shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest.front());
    rest.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

template <typename Visit>
void for_each_field(std::string_view rest, Visit visit) {
  enum Encoding : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };
  for (uint64_t key = 0; read_varint(rest, key);) {
    Field field{static_cast<uint32_t>(key >> 3), (key & 7) == kBytes, 0, {}};
    uint64_t size = 0;
    switch (key & 7) {
      case kVarint:
        if (!read_varint(rest, field.integer)) return;
        break;
      case kBytes:
        if (!read_varint(rest, size)) return;
        break;
      case kFixed64:
      case kFixed32:
        size = (key & 7) == kFixed64 ? 8 : 4;
        break;
      default:
        return;
    }
    if (size > rest.size()) return;
    field.bytes = rest.substr(0, size);
    rest.remove_prefix(size);
    visit(field);
  }
}

// The last field with this number, or an empty one.
inline Field field_of(std::string_view message, uint32_t number) {
  Field found;
  for_each_field(message, [&](const Field& field) {
    if (field.number == number) found = field;
  });
  return found;
}

// For a repeated integer, packed or not.
inline void append_integers(const Field& field, std::vector<int64_t>& list) {
  if (!field.has_bytes) list.push_back(static_cast<int64_t>(field.integer));
  std::string_view rest = field.bytes;
  for (uint64_t value = 0; read_varint(rest, value);) list.push_back(static_cast<int64_t>(value));
}

}  // namespace whyoom::xla
