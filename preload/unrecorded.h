// A launcher may start its workers with another LD_PRELOAD, and so without this library.
#pragma once

namespace whyoom::unrecorded {

void begin();

// Before a program is started. Safe after vfork.
void check(char* const* arguments, char* const* environment);

}  // namespace whyoom::unrecorded
