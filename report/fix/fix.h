// `whyoom fix`: tries remedies on a throwaway copy of the job, until it fits.
#pragma once

#include "report/fit/fit.h"

namespace whyoom::report::fix {

// `output` is for the patch.
int fix_command(fit::Options options);

}  // namespace whyoom::report::fix
