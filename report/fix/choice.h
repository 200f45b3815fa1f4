// Which offer to try next. These are guesses from a peak's make-up, and only a run counts.
#pragma once

#include "report/fix/experiment.h"

namespace whyoom::report::fix {

// What the job would need with `offer` added to the plan that had this outcome.
int64_t predicted_need(const Offer& offer, const Plan& plan, const Outcome& outcome);

// The cheapest that should help to get down to `goal`, or null.
const Offer* next_offer(const Plan& candidates, const Plan& plan, const Outcome& outcome,
                        int64_t goal);

}  // namespace whyoom::report::fix
