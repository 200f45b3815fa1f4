// The job as a child of `whyoom run`, which has to behave as if that were not in between.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace whyoom::report {

struct FinishedJob {
  pid_t pid;
  int status;  // as from waitpid
};

// Throws UserError if it cannot be started.
FinishedJob run_job(const std::vector<std::string>& command);

// Dies of the signal that ended the job, or else returns its exit code.
int end_like(int status);

}  // namespace whyoom::report
