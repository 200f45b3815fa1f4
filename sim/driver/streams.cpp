// The driver's streams and events. All work is complete at once.
#include <cuda.h>

extern "C" {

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
