#pragma once

#include "report/model.h"

namespace whyoom::report {

// One answer for a job from all its processes. The one that failed first is listed first.
Report judge(std::vector<Process> processes);

}  // namespace whyoom::report
