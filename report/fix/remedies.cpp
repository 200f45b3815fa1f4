#include "report/fix/remedies.h"

#include <algorithm>

namespace whyoom::report::fix {
namespace {

constexpr std::string_view kSame = "same results";
constexpr std::string_view kSlower = "same results, slower";

constexpr Remedy kRemedies[] = {
    {"no-grad", Cost::kNone, Reach::kHeld, 0, kSame},
    {"detach", Cost::kNone, Reach::kHeld, 0, kSame},
    {"clone", Cost::kNone, Reach::kHeld, 0, kSame},
    {"map-location", Cost::kNone, Reach::kHeld, 0, kSame},
    {"collect", Cost::kNone, Reach::kHeld, 0, kSame},
    {"move", Cost::kNone, Reach::kHeld, 0, kSame},
    {"delete", Cost::kNone, Reach::kHeld, 0, kSame},
    {"donate", Cost::kNone, Reach::kOldState, 0, kSame},
    {"lift-cap", Cost::kNone, Reach::kRoom, 0, kSame},
    {"preallocation", Cost::kNone, Reach::kRoom, 0, kSame},
    {"allocator", Cost::kNone, Reach::kPacking, 0, kSame},
    {"engine-share", Cost::kNone, Reach::kRoom, 0, kSame},

    {"engine-sleep", Cost::kTime, Reach::kRoom, 0, kSlower},
    {"no-graphs", Cost::kTime, Reach::kRoom, 0, kSlower},
    {"shorter-sequences", Cost::kTime, Reach::kRoom, 0,
     "same results, but longer requests are refused"},
    {"data-on-host", Cost::kTime, Reach::kHeld, 0, kSlower},
    {"evaluation-batch", Cost::kTime, Reach::kInference, 1, kSlower},
    {"fewer-sequences", Cost::kTime, Reach::kInference, 1, kSlower},
    {"slicing", Cost::kTime, Reach::kInference, 1, kSlower},
    {"tiling", Cost::kTime, Reach::kInference, 0.1, kSlower},
    {"unbatched-step", Cost::kTime, Reach::kUpdate, 0, kSame},
    {"accumulate", Cost::kTime, Reach::kTraining, 1, kSlower},
    {"checkpoint", Cost::kTime, Reach::kTraining, 0.25, kSlower},

    {"mixed-precision", Cost::kNumerics, Reach::kTraining, 0.6, "16 bits round otherwise"},
    {"half-weights", Cost::kNumerics, Reach::kWeights, 0.5, "16 bits round otherwise"},
    {"narrower-cache", Cost::kNumerics, Reach::kRoom, 0, "8 bits round otherwise"},
    {"shard", Cost::kNumerics, Reach::kState, 1, "sums are taken in another order"},

    {"smaller-optimizer", Cost::kMethod, Reach::kOptimizer, 0,
     "another optimizer, which may need another learning rate"},
    {"smaller-batch", Cost::kMethod, Reach::kStep, 1, "each step sees fewer samples"},
    {"more-cards", Cost::kMethod, Reach::kRoom, 0,
     "it takes more GPUs, which sum in another order"},
};

}  // namespace

const Remedy* remedy_named(std::string_view id) {
  const auto* found = std::ranges::find(kRemedies, id, &Remedy::id);
  return found != std::end(kRemedies) ? found : nullptr;
}

}  // namespace whyoom::report::fix
