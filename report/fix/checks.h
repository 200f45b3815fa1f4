// Whether a change has left the job whole, by what whyoom_fix noted before it and after.
#pragma once

#include "report/fix/experiment.h"

namespace whyoom::report::fix {

// How it broke the job, or nothing.
std::string harm_of(const Offer& offer, const Outcome& before, const Outcome& after);

// Why its results are not certain to be the same, or nothing. `whole` had no batch divided.
std::string doubt_about(const Offer& offer, const Outcome& whole, const Outcome& after);

}  // namespace whyoom::report::fix
