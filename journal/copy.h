// Copies a live recording from the node's own disk to where the user will look for it.
#pragma once

namespace whyoom::journal {

// Replaces the destination at once or not at all. Sets errno on failure. Safe in a signal handler.
bool copy_out(const char* live, const char* destination);

}  // namespace whyoom::journal
