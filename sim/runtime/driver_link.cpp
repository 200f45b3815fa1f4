#include "sim/runtime/driver_link.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "sim/errors.h"

namespace whyoom::sim {
namespace {

using GetProcAddress = decltype(&cuGetProcAddress_v2);

GetProcAddress open_driver() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) {
    std::fprintf(stderr, "whyoom: the simulated runtime has no driver: %s\n", dlerror());
    std::abort();
  }
  const auto first = reinterpret_cast<GetProcAddress>(dlsym(driver, "cuGetProcAddress_v2"));
  void* second = nullptr;
  first("cuGetProcAddress", &second, 12000, 0, nullptr);
  return reinterpret_cast<GetProcAddress>(second);
}

}  // namespace

void* driver_function(const char* name, int version, unsigned long long flags) {
  static const GetProcAddress get_proc_address = open_driver();
  void* function = nullptr;
  get_proc_address(name, &function, version, flags, nullptr);
  return function;
}

cudaError_t& last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaError_t result(int code) {
  const auto error = static_cast<cudaError_t>(code);
  if (error != cudaSuccess) last_error() = error;
  return error;
}

int current_device() {
  CUdevice device = 0;
  DRIVER(cuCtxGetDevice)(&device);
  return device;
}

CUresult enter_context() {
  CUcontext context = nullptr;
  DRIVER(cuCtxGetCurrent)(&context);
  return context != nullptr ? CUDA_SUCCESS : static_cast<CUresult>(cudaSetDevice(0));
}

}  // namespace whyoom::sim

using whyoom::sim::last_error;

extern "C" {

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  *function = whyoom::sim::driver_function(symbol, static_cast<int>(version), flags);
  if (status != nullptr) {
    *status =
        *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  }
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
  const int version = whyoom::sim::runtime_version();
  const bool has_status_parameter = version >= 12000;
  return cudaGetDriverEntryPointByVersion(symbol, function, version, flags,
                                          has_status_parameter ? status : nullptr);
}

cudaError_t cudaPeekAtLastError() { return last_error(); }

cudaError_t cudaGetLastError() {
  const cudaError_t error = last_error();
  last_error() = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t error) {
  return whyoom::sim::error_text(error).runtime_name;
}

const char* cudaGetErrorString(cudaError_t error) { return whyoom::sim::error_text(error).message; }

}  // extern "C"
