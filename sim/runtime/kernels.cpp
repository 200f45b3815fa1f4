// Kernels. A launch does nothing, but what callers ask about a kernel must be plausible.
#include <cuda_runtime_api.h>

#include <algorithm>

#include "sim/interpreter/links.h"
#include "sim/runtime/kernel_names.h"
#include "sim/runtime/static_runtime.h"
#include "sim/runtime/values.h"
#include "sim/settings.h"
#include "sim/stubs.h"

extern "C" {

// nvcc's start-up code calls this once for each source file with kernels.
void** __cudaRegisterFatBinary(void* /*binary*/) {  // NOLINT(bugprone-reserved-identifier)
  whyoom::sim::redirect_static_runtime();
  if (whyoom_sim_start != nullptr) whyoom_sim_start();
  return static_cast<void**>(whyoom::sim::new_handle());
}

// NOLINTBEGIN(bugprone-reserved-identifier)
void __cudaRegisterFunction(void** /*binary*/, const void* kernel, const char* /*function*/,
                            const char* name) {
  whyoom::sim::register_kernel(kernel, name);
}

// Since CUDA 13, a launch goes through these two.
cudaError_t __cudaGetKernel(const void** handle, const void* kernel) {
  *handle = kernel;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* handle, dim3 /*grid*/, dim3 /*block*/,
                               void** arguments) {
  whyoom::sim::kernel_launched(handle, arguments);
  return cudaSuccess;
}
// NOLINTEND(bugprone-reserved-identifier)

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             size_t /*shared*/, cudaStream_t /*stream*/) {
  return __cudaLaunchKernel(kernel, grid, block, arguments);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* /*config*/, const void* kernel,
                                void** arguments) {
  return __cudaLaunchKernel(kernel, {}, {}, arguments);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  // Only the fields that every version has: the struct has grown.
  attributes->sharedSizeBytes = 0;
  attributes->constSizeBytes = 0;
  attributes->localSizeBytes = 0;
  attributes->maxThreadsPerBlock = 1024;
  attributes->numRegs = 32;
  // CUB refuses an architecture that it was not compiled for, and no wheel is for all: 8.9
  // runs 8.6's.
  const int capability = std::clamp<int>(whyoom::sim::capability(), 75, 90);
  attributes->ptxVersion = attributes->binaryVersion = capability == 89 ? 86 : capability;
  attributes->maxDynamicSharedSizeBytes = 49152;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* /*kernel*/,
                                                          int /*block_size*/, size_t /*shared*/) {
  *blocks = 2;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel,
                                                                   int block_size, size_t shared,
                                                                   unsigned /*flags*/) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, block_size, shared);
}

}  // extern "C"
