// What is left to say where no change was enough.
#pragma once

#include <deque>

#include "report/fix/answer.h"
#include "report/fix/experiment.h"

namespace whyoom::report::fix {

// The card that would do after `nearest`, and the advice that could not be tried.
void add_shortfall(const Outcome& nearest, bool leaks, const std::optional<Failure>& failure,
                   const std::deque<Offer>& offers, Answer& answer);

}  // namespace whyoom::report::fix
