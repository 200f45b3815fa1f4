#pragma once

#include <string>

namespace whyoom {

// True for the first process of a container, say. The watcher would become its child.
bool adopts_orphans();

// Starts `whyoom watch` on a recording. Returns its pid, or zero if it could not be started.
int start_watcher(const std::string& recording);

}  // namespace whyoom
