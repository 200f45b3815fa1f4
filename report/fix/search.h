// Finds the cheapest set of changes with which the job runs on the card.
#pragma once

#include "report/fix/answer.h"
#include "report/fix/experiment.h"

namespace whyoom::report::fix {

// Throws UserError or Interrupted.
Answer search(Experiments& experiments, const Words& command, const Gpu& gpu);

}  // namespace whyoom::report::fix
