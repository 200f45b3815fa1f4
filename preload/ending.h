// The end of the process, where it can be seen from inside. Both are safe in a signal handler, and
// do nothing in a child of vfork.
#pragma once

#include "journal/format.h"

namespace whyoom {

// After a failed allocation, this waits until the report has been printed.
void record_exit(int status);

// kReplaced before an exec, and kNone again if that returns.
void record_end(journal::End end);

}  // namespace whyoom
