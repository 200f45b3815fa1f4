// Tells `whyoom fit` where the job read a value that no kernel computed. Each place is a line in
// the file that WHYOOM_SIM_NOTES names: the kind, the bytes read, then the file, line and function
// of each Python frame, innermost first. Tabs separate them.
#pragma once

#include <cstddef>

namespace whyoom::sim {

void note_read(const char* kind, size_t bytes);

}  // namespace whyoom::sim
