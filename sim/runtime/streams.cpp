// Streams and events. One capture is under way at a time, on the stream that began it.
#include <atomic>

#include "sim/runtime/driver_link.h"

using whyoom::sim::result;

namespace {

std::atomic<unsigned long long> captures = 0;

cudaError_t capture_of(cudaStream_t stream, cudaStreamCaptureStatus* status,
                       unsigned long long* id) {
  CUstreamCaptureStatus found = CU_STREAM_CAPTURE_STATUS_NONE;
  if (captures != 0) DRIVER(cuStreamIsCapturing)(stream, &found);
  *status = static_cast<cudaStreamCaptureStatus>(found);
  if (id != nullptr && found != CU_STREAM_CAPTURE_STATUS_NONE) *id = captures;
  return cudaSuccess;
}

}  // namespace

extern "C" {

cudaError_t cudaDeviceSynchronize() { return result(DRIVER(cuCtxSynchronize)()); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return result(DRIVER(cuStreamSynchronize)(stream));
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return result(DRIVER(cuEventSynchronize)(event));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return result(DRIVER(cuEventRecord)(event, stream));
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned /*flags*/) {
  return result(DRIVER(cuEventRecord)(event, stream));
}
// Not being ready is no error to keep.
cudaError_t cudaEventQuery(cudaEvent_t event) {
  return static_cast<cudaError_t>(DRIVER(cuEventQuery)(event));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  ++captures;
  return result(DRIVER(cuStreamBeginCapture)(stream, static_cast<CUstreamCaptureMode>(mode)));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return result(DRIVER(cuStreamEndCapture)(stream, graph));
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return result(DRIVER(cuGraphGetNodes)(graph, nodes, count));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return capture_of(stream, status, nullptr);
}

// The further arguments differ between versions.
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* /*graph*/,
                                     const cudaGraphNode_t** /*dependencies*/,
                                     const cudaGraphEdgeData** /*edges*/, size_t* /*count*/) {
  return capture_of(stream, status, id);
}

cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                        unsigned long long* id) {
  return capture_of(stream, status, id);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least != nullptr) *least = 0;
  if (greatest != nullptr) *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(cudaStream_t /*stream*/, int* priority) {
  *priority = 0;
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t /*start*/, cudaEvent_t /*end*/) {
  *milliseconds = 1;  // not zero: callers divide by it
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime_v2(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return cudaEventElapsedTime(milliseconds, start, end);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t /*stream*/, cudaHostFn_t function, void* data) {
  function(data);
  return cudaSuccess;
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned /*flags*/) {
  callback(stream, cudaSuccess, data);
  return cudaSuccess;
}

}  // extern "C"
