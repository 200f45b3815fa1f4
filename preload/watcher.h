#pragma once

#include <string>

namespace whyoom {

// Starts `whyoom watch` on a recording. Returns its pid, or zero if it could not be started.
int start_watcher(const std::string& recording);

}  // namespace whyoom
