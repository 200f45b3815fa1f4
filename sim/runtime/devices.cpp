// The runtime's devices. The current device is that of the driver's current context.
#include <atomic>

#include "sim/runtime/driver_link.h"

using whyoom::sim::result;

extern "C" {

cudaError_t cudaDriverGetVersion(int* version) {
  return result(DRIVER(cuDriverGetVersion)(version));
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = whyoom::sim::runtime_version();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  DRIVER(cuDeviceGetCount)(count);
  return result(DRIVER(cuInit)(0));
}

cudaError_t cudaGetDevice(int* device) {
  *device = whyoom::sim::current_device();
  // Once, as the real runtime does: frameworks ask this many times for each operator.
  static constinit std::atomic<bool> is_initialized = false;
  if (is_initialized) return cudaSuccess;
  const CUresult status = DRIVER(cuInit)(0);
  is_initialized = status == CUDA_SUCCESS;
  return result(status);
}

cudaError_t cudaSetDevice(int device) {
  CUcontext context = nullptr;
  if (const CUresult error = DRIVER(cuInit)(0)) return result(error);
  if (const CUresult error = DRIVER(cuDevicePrimaryCtxRetain)(&context, device)) {
    return result(error);
  }
  return result(DRIVER(cuCtxSetCurrent)(context));
}

cudaError_t cudaDeviceReset() {
  return result(DRIVER(cuDevicePrimaryCtxReset)(whyoom::sim::current_device()));
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return result(
      DRIVER(cuDeviceGetAttribute)(value, static_cast<CUdevice_attribute>(attribute), device));
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int length, int device) {
  return result(DRIVER(cuDeviceGetPCIBusId)(id, length, device));
}

cudaError_t cudaDeviceCanAccessPeer(int* can_access, int /*device*/, int /*peer*/) {
  *can_access = 0;
  return cudaSuccess;
}

}  // extern "C"
