// The size that an error of XLA's or TensorFlow's says was refused.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace whyoom::xla {

struct Refusal {
  uint64_t bytes = 0;
  uint64_t doubt = 0;  // either way, if the figure was rounded

  bool may_be(uint64_t size) const { return size + doubt >= bytes && size <= bytes + doubt; }
};

// From "... allocate 1073741824 bytes" or "... allocate 1.02GiB".
std::optional<Refusal> read_refusal(std::string_view message);

}  // namespace whyoom::xla
