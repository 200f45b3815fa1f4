// The CUDA functions that we hook.
#pragma once

#include <cstdint>
#include <string_view>

// X(exported name, handler, name in cuGetProcAddress, first CUDA version that gets it by that name)
#define WHYOOM_CUDA_HOOKS(X)                                            \
  X(cudaMalloc, allocate, "", 0)                                        \
  X(cudaFree, release, "", 0)                                           \
  X(cuMemAlloc_v2, allocate, "cuMemAlloc", 3020)                        \
  X(cuMemFree_v2, release, "cuMemFree", 3020)                           \
  X(cuGetProcAddress, look_up_by_version, "cuGetProcAddress", 0)        \
  X(cuGetProcAddress_v2, look_up_by_version, "cuGetProcAddress", 12000) \
  X(cudaGetDriverEntryPoint, look_up_newest, "", 0)                     \
  X(cudaGetDriverEntryPoint_ptsz, look_up_newest, "", 0)                \
  X(cudaGetDriverEntryPointByVersion, look_up_by_version, "", 0)        \
  X(cudaGetDriverEntryPointByVersion_ptsz, look_up_by_version, "", 0)

namespace whyoom::cuda {

struct Hook;

// Null if the name is not hooked.
const Hook* find_hook(std::string_view exported_name);

// A function that records, and forwards to exactly this definition.
void* wrap(const Hook& hook, void* definition);

}  // namespace whyoom::cuda
