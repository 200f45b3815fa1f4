// The driver's streams and events. All work is complete at once.
#include "sim/driver/card.h"

namespace whyoom::sim {
namespace {

std::atomic<uint64_t> waits = 0;

}  // namespace

CUresult sticky_error() {
  static const uint64_t fault_at = setting("WHYOOM_SIM_FAULT_AT", UINT64_MAX);
  return waits >= fault_at ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

CUresult wait_for_device() {
  ++waits;
  trim_pools_to_thresholds();
  return sticky_error();
}

}  // namespace whyoom::sim

extern "C" {

CUresult cuCtxSynchronize() { return whyoom::sim::wait_for_device(); }
CUresult cuStreamSynchronize(CUstream /*stream*/) { return whyoom::sim::wait_for_device(); }
CUresult cuEventSynchronize(CUevent /*event*/) { return whyoom::sim::wait_for_device(); }

CUresult cuStreamGetCtx(CUstream /*stream*/, CUcontext* context) {
  return cuCtxGetCurrent(context);
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  if (least != nullptr) *least = 0;
  if (greatest != nullptr) *greatest = -5;
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent /*start*/, CUevent /*end*/) {
  *milliseconds = 1;  // not zero: callers divide by it
  return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream /*stream*/, CUhostFn function, void* data) {
  function(data);
  return CUDA_SUCCESS;
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void* data,
                             unsigned /*flags*/) {
  callback(stream, CUDA_SUCCESS, data);
  return CUDA_SUCCESS;
}

}  // extern "C"
