// The CUPTI source: driver calls that reached no hook. CUPTI takes one subscriber in a process, and
// any other tool has the better claim.
#pragma once

#include <optional>

#include "journal/format.h"

namespace whyoom::cupti {

// Subscribes, the first time. `caller` is code of the job's, near which CUPTI may be installed.
void start(const void* caller);

// Another tool is about to use CUPTI.
void give_way();

// Why there are no callbacks, unless the user chose that.
std::optional<journal::Gap> gap();

// A child of fork may call neither CUDA nor CUPTI.
void forget_after_fork();

}  // namespace whyoom::cupti
