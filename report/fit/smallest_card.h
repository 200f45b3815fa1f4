// Finds the smallest card on which a job runs, by running it. Its peak is only a lower bound, as a
// pool wastes some memory, and what an unconstrained pool reserves is more than it has to.
#pragma once

#include "report/fit/trial.h"

namespace whyoom::report::fit {

// The job runs on the card that is found, and fails on one that is this much smaller.
constexpr int kPrecisionPercent = 3;

// No smaller pool can do for PyTorch. Libraries fall back to methods without a workspace.
int64_t least_possible(const Moment& peak);

// What the job's pools and blocks took of the fullest card, without its context.
int64_t reserved_bytes(const Trial& trial);

struct Smallest {
  Trial trial;
  int precision;  // more than that, where the runs were too many
};

// `reference` has run, and says how far the others have to. Throws UserError or Interrupted.
Smallest smallest_card(Runner& runner, const std::vector<std::string>& command,
                       const Trial& reference);

}  // namespace whyoom::report::fit
