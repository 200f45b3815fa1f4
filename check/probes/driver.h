// The driver's functions, by one of the routes that a job may take.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "check/probes/plant.h"

namespace whyoom::check {

constexpr size_t kMiB = 1 << 20;

// `lookup` as a runtime does, `ptsz` as one built for per-thread streams, `dlsym`, or `unhooked`,
// which goes around whyoom's dlsym.
inline std::string_view route = "lookup";

inline void* find_function(const char* base_name, const char* exported_name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) std::exit(unavailable("libcuda.so.1 was not found"));
  void* function = nullptr;
  if (route == "unhooked" && std::string_view(base_name) != "cuInit") {
    void* own = dlvsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym", "GLIBC_2.2.5");
    function = reinterpret_cast<decltype(&dlsym)>(own)(driver, exported_name);
  } else if (route == "dlsym") {
    function = dlsym(driver, exported_name);
  } else if (void* look_up = dlsym(driver, "cuGetProcAddress_v2")) {
    reinterpret_cast<decltype(&cuGetProcAddress_v2)>(look_up)(base_name, &function, 12000,
                                                              route == "ptsz" ? 2 : 0, nullptr);
  }
  if (function == nullptr) std::exit(unavailable("the driver is older than CUDA 12"));
  return function;
}

inline void require_success(const char* name, CUresult status) {
  if (status == CUDA_SUCCESS) return;
  std::printf("%s gave error %d\n", name, status);
  std::exit(status == CUDA_ERROR_NOT_SUPPORTED ? kUnavailable : kMisbehaved);
}

}  // namespace whyoom::check

#define WHYOOM_SPELLED(name) #name
#define WHYOOM_EXPORTED(name) WHYOOM_SPELLED(name)
// TRY gives the status, and CALL ends the probe unless that is success.
#define TRY(name, ...)                                                                           \
  reinterpret_cast<decltype(&name)>(whyoom::check::find_function(#name, WHYOOM_EXPORTED(name)))( \
      __VA_ARGS__)
#define CALL(name, ...)                         \
  whyoom::check::require_success(               \
      #name, reinterpret_cast<decltype(&name)>( \
                 whyoom::check::find_function(#name, WHYOOM_EXPORTED(name)))(__VA_ARGS__))

namespace whyoom::check {

inline CUcontext enter_primary_context() {
  CUcontext context = nullptr;
  CALL(cuInit, 0);
  CALL(cuDevicePrimaryCtxRetain, &context, 0);
  CALL(cuCtxSetCurrent, context);
  return context;
}

inline CUdeviceptr allocate(size_t bytes) {
  CUdeviceptr address = 0;
  CALL(cuMemAlloc, &address, bytes);
  return address;
}

}  // namespace whyoom::check
