// What launchers and schedulers tell a process through its environment.
#pragma once

#include <string>

#include "journal/format.h"

namespace whyoom {

// Null if it is unset or empty.
const char* variable(const char* name);

std::string host_name();

// These two are safe in a signal handler.
int own_rank();  // negative if there is none
journal::Launch own_launch();

}  // namespace whyoom
