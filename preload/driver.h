// Questions to the CUDA driver that the job has loaded. None creates a context or touches the
// runtime's error state.
#pragma once

#include <optional>

#include "journal/format.h"

namespace whyoom::driver {

// The device of the calling thread's context, if it has one.
std::optional<int> current_device();

// The device that this memory is on.
std::optional<int> device_of(uint64_t address);

// kUnknown unless the device is the calling thread's, or its primary context exists already.
uint64_t free_bytes(int device);

// Fills in the name, UUID and capacity.
void identify(int index, journal::Device& device);

}  // namespace whyoom::driver
