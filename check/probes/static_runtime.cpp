// Allocates through NVIDIA's static runtime, as nvcc's default, cuBLAS, cuDNN and NCCL do.
#include <cuda_runtime_api.h>

#include "check/probes/plant.h"

int main() {
  size_t free = 0;
  size_t capacity = 0;
  if (const cudaError_t error = cudaMemGetInfo(&free, &capacity)) {
    return whyoom::check::unavailable(cudaGetErrorName(error));
  }
  return whyoom::check::plant_and_overflow(
      {[](void** block, size_t bytes) -> int { return cudaMalloc(block, bytes); },
       [](void* block) -> int { return cudaFree(block); }},
      capacity);
}
