// cuGetProcAddress: from a base name and a CUDA version to the right variant of a function.
#include <cuda.h>

#include <string>

#include "sim/settings.h"
#include "sim/stubs.h"

#undef cuGetProcAddress

namespace {

void* find(const std::string& name) {
  for (const auto* entry = whyoom::sim::kDriverFunctions; entry->name != nullptr; ++entry) {
    if (name == entry->name) return entry->function;
  }
  return nullptr;
}

// When a variant with a new signature appeared. A variant that is not listed is always available.
int introduced_in(const std::string& name) {
  constexpr std::pair<std::string_view, int> kVariants[] = {
      {"cuGetProcAddress_v2", 12000}, {"cuMemAlloc_v2", 3020},      {"cuMemFree_v2", 3020},
      {"cuCtxCreate_v3", 11040},      {"cuGraphAddNode_v2", 12030}, {"cuCtxSynchronize_v2", 13000},
      {"cuCtxCreate_v4", 12050},      {"cuCtxGetDevice_v2", 13000},
  };
  for (const auto& [variant, version] : kVariants) {
    if (name == variant) return version;
  }
  return 0;
}

}  // namespace

extern "C" {

CUresult cuGetProcAddress_v2(const char* symbol, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  if (symbol == nullptr || function == nullptr || version > whyoom::sim::kDriverVersion) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *function = nullptr;
  for (const char* suffix : {"_v4", "_v3", "_v2", ""}) {
    const std::string name = std::string(symbol) + suffix;
    if (*function != nullptr || introduced_in(name) > version) continue;
    if (flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) *function = find(name + "_ptsz");
    if (*function == nullptr) *function = find(name);
  }
  if (status != nullptr) {
    *status =
        *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* symbol, void** function, int version, cuuint64_t flags) {
  return cuGetProcAddress_v2(symbol, function, version, flags, nullptr);
}

}  // extern "C"
