#pragma once

#include "report/commands/commands.h"

namespace whyoom::report {

// Sets this process's environment so that a child runs under the library, and under the simulator
// if that was asked for. Throws UserError.
void prepare_job_environment(const RunOptions& options);

}  // namespace whyoom::report
