// How the runtime reaches the driver: one dlsym for cuGetProcAddress_v2, which is then asked for
// itself and for everything else. NVIDIA's runtime does the same.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace whyoom::sim {

// Null if the driver lacks the function.
void* driver_function(const char* name, int version, unsigned long long flags = 0);

// The major version times 1000, plus the minor times 10.
int runtime_version();
// Of this library, and of its symbols' version.
const char* runtime_name();

// Keeps a failure for cudaGetLastError, and returns it as the runtime's type.
cudaError_t result(int code);
cudaError_t& last_error();

int current_device();
CUresult enter_context();  // creates the current device's context at its first use

}  // namespace whyoom::sim

// The driver's function, in the variant that cuda.h declares.
#define DRIVER(name)                                                   \
  ([] {                                                                \
    static auto* const function = reinterpret_cast<decltype(&(name))>( \
        whyoom::sim::driver_function(#name, /*version=*/12000));       \
    return function;                                                   \
  }())
