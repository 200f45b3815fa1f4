// Where a job's memory may depend on values, which the simulator does not compute.
#pragma once

#include "report/fit/trial.h"

namespace whyoom::report::fit {

struct Doubt {
  std::string_view id;
  std::string text;
};

std::vector<Doubt> doubts_about(const Trial& trial, const Moment& peak);

// The lines, such as `train.py:12`, that read any other value from the GPU. Most only log it.
std::string other_reads(const Trial& trial);

}  // namespace whyoom::report::fit
