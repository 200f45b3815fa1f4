// Programs with an allocator and settings of their own, to which a framework's advice is of no use.
#pragma once

#include "report/explain/explanation.h"

namespace whyoom::report::explain {

// Nothing if the failure is not one of theirs.
std::optional<LikelyCause> programs_cause(const Event& event, const Findings& findings);

}  // namespace whyoom::report::explain
