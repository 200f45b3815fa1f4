// Real GPUs, and what a job can have of them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace whyoom::report::fit {

constexpr int64_t kMiB = int64_t{1} << 20;
// docs/fit.md gives the reasons for these.
constexpr int64_t kRealContext = 512 * kMiB;
constexpr int kMarginPercent = 10;
constexpr int kDriverPercent = 3;

// What TensorFlow leaves alone of a card, as measured on the simulator with version 2.22.
constexpr int64_t kTensorFlowSmallCard = 2048 * kMiB;
constexpr int64_t tensorflow_reserve(int64_t card) {
  return (card < kTensorFlowSmallCard ? 225 : 1536) * kMiB;
}

struct Gpu {
  std::string name;  // empty for a bare size
  int64_t bytes;     // without the driver's own share
};

// Smallest first.
const std::vector<Gpu>& known_gpus();

// A size, or a name in any case and with any punctuation. Throws UserError.
Gpu find_gpu(const std::string& text);

}  // namespace whyoom::report::fit
