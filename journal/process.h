// Whether the process that wrote a recording still runs.
#pragma once

#include "journal/format.h"

namespace whyoom::journal {

uint64_t unix_nanoseconds();

Identity own_identity();

// Whether its pid means here what it meant there.
bool is_from_here(const Identity& identity);

bool is_alive(int pid);

// False too when the process is on another machine or in another container.
bool is_running(const Identity& identity);

}  // namespace whyoom::journal
