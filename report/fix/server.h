// For a serving engine, each failure names the flag to change next, and its value.
#pragma once

#include "report/fix/answer.h"
#include "report/fix/experiment.h"

namespace whyoom::report::fix {

// `first` is of the unchanged job on the card. Throws UserError or Interrupted.
Answer search_flags(Experiments& experiments, const Words& command, const Gpu& gpu, Outcome first);

}  // namespace whyoom::report::fix
