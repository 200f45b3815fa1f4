// The real GPUs that the simulator can stand for.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace whyoom::report {

constexpr int64_t kMiB = int64_t{1} << 20;

struct Gpu {
  std::string name;  // empty for a bare size, which has no context
  int64_t bytes = 0;
  int capability = 0;  // as 86 for 8.6
  int multiprocessors = 0;
  int64_t context = 0;
};

// Smallest first.
const std::vector<Gpu>& known_gpus();

// A card as the driver names it. It has our name for it only if we know one of about that size.
Gpu gpu_like(const std::string& name, int64_t bytes);

// A size, or a name in any case and with any punctuation. Throws UserError, about `option`.
Gpu find_gpu(const std::string& text, std::string_view option);

}  // namespace whyoom::report
