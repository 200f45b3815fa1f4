// Calls CUDA as linked code does. It names no library, so it binds to whichever one is loaded.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "check/probes/plant.h"

extern "C" const whyoom::check::Allocator kLinkedDriver{
    [](void** block, size_t bytes) -> int {
      return cuMemAlloc(reinterpret_cast<CUdeviceptr*>(block), bytes);
    },
    [](void* block) -> int { return cuMemFree(reinterpret_cast<CUdeviceptr>(block)); }};

extern "C" const whyoom::check::Allocator kLinkedRuntime{
    [](void** block, size_t bytes) -> int { return cudaMalloc(block, bytes); },
    [](void* block) -> int { return cudaFree(block); }};
