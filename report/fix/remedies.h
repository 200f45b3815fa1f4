// The kinds of change that `whyoom fix` tries. whyoom_fix/remedies/ finds where each goes.
#pragma once

#include <cstdint>
#include <string_view>

namespace whyoom::report::fix {

// What a change costs the user, least first.
enum class Cost : uint8_t { kNone, kTime, kNumerics, kMethod };

// The part of a peak on which a change acts.
enum class Reach : uint8_t {
  kHeld,       // what a holder keeps
  kRoom,       // nothing: it lets the job use more of the card
  kPacking,    // the pool's holes
  kTraining,   // what a training step makes
  kInference,  // what a pass without gradients makes
  kStep,       // either
  kUpdate,     // an optimizer's temporaries
  kOldState,   // what the step replaces
  kOptimizer,
  kWeights,
  kState,  // weights, gradients and the optimizer's
};

struct Remedy {
  std::string_view id;
  Cost cost;
  Reach reach;
  double leaves;  // of that, by a first guess; a run tells the rest
  std::string_view results;
};

// Null if there is none. Of two that cost the same, the earlier is preferred.
const Remedy* remedy_named(std::string_view id);

}  // namespace whyoom::report::fix
