// The parts of XLA's BufferAssignmentProto that say what lies in the buffer for temporaries.
#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace whyoom::xla {

// An instruction's result, or one element of its tuple.
struct Result {
  int64_t instruction = 0;
  std::vector<int64_t> index;

  auto operator<=>(const Result&) const = default;
};

struct Temporaries {
  uint64_t bytes = 0;
  // Both are empty if not known.
  std::unordered_set<int64_t> instructions{};  // that have a value in it
  // For each place that is in use at the peak, the results that have had it, oldest first.
  std::vector<std::vector<Result>> at_peak{};
};

Temporaries read_temporaries(std::string_view serialized);

}  // namespace whyoom::xla
