// One failure is often printed several times: by the allocator, as an exception, and by each rank.
#pragma once

#include "report/explain/findings.h"

namespace whyoom::report::explain {

// Adds the event in its place, or merges it with the one that it repeats.
void add_event(Event event, Findings& findings);

}  // namespace whyoom::report::explain
