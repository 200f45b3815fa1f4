// What the rest of the driver has to know of loaded code.
#pragma once

#include <cstdint>

namespace whyoom::sim {

// Such a variable lies on the heap, but is device memory to the job.
bool is_in_a_modules_variable(uintptr_t address);

}  // namespace whyoom::sim
