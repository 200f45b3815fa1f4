// CUDA graphs. Their kernels and copies do nothing. Their allocations come from a reserve that a
// device's graphs share, and that grows to the largest graph's sum when that is launched.
#include <cuda.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "sim/driver/card.h"
#include "sim/driver/tracing.h"
#include "sim/stubs.h"

#undef cuGraphAddNode

namespace {

std::mutex captures_mutex;

std::map<CUstream, CUgraph>& captures() {
  static auto* all = new std::map<CUstream, CUgraph>;  // jobs use streams during exit
  return *all;
}

std::map<void*, uint64_t>& needs =
    *new std::map<void*, uint64_t>;  // by graph or executable graph; under that same mutex
std::array<uint64_t, whyoom::sim::kMaxDevices> reserves;

CUgraph new_graph() { return static_cast<CUgraph>(whyoom::sim::new_handle()); }

// Nodes are not kept, but callers refuse a graph with none.
CUresult list_one_node(CUgraphNode* nodes, size_t* count) {
  if (nodes != nullptr && *count != 0) *nodes = static_cast<CUgraphNode>(whyoom::sim::new_handle());
  *count = 1;
  return CUDA_SUCCESS;
}

CUdeviceptr add_allocation(CUgraph graph, size_t bytes) {
  const std::lock_guard lock(captures_mutex);
  needs[graph] += bytes;
  return reinterpret_cast<CUdeviceptr>(
      whyoom::sim::Machine::get().allocate_addresses(0, bytes, nullptr));
}

CUresult add_node(CUgraphNode* node, CUgraph graph, CUgraphNodeParams& parameters) {
  if (parameters.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    parameters.alloc.dptr = add_allocation(graph, parameters.alloc.bytesize);
  }
  if (parameters.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    auto& conditional = parameters.conditional;
    conditional.phGraph_out = new CUgraph[conditional.size];  // the caller keeps it
    std::generate_n(conditional.phGraph_out, conditional.size, new_graph);
  }
  *node = static_cast<CUgraphNode>(whyoom::sim::new_handle());
  return CUDA_SUCCESS;
}

}  // namespace

bool whyoom::sim::capture_allocation(CUstream stream, uint64_t bytes) {
  const std::lock_guard lock(captures_mutex);
  const auto capture = captures().find(stream);
  if (capture != captures().end()) needs[capture->second] += bytes;
  return capture != captures().end();
}

extern "C" {

CUresult cuGraphAddMemAllocNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                size_t count, CUDA_MEM_ALLOC_NODE_PARAMS* parameters) {
  SIM_TRACE(cuGraphAddMemAllocNode, node, graph, after, count, parameters);
  parameters->dptr = add_allocation(graph, parameters->bytesize);
  *node = static_cast<CUgraphNode>(whyoom::sim::new_handle());
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  *executable = static_cast<CUgraphExec>(whyoom::sim::new_handle());
  const std::lock_guard lock(captures_mutex);
  if (needs.contains(graph)) needs[*executable] = needs[graph];
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream /*stream*/) {
  const std::lock_guard lock(captures_mutex);
  if (!needs.contains(executable)) return CUDA_SUCCESS;
  const int device = whyoom::sim::current_context()->device;
  const uint64_t wanted = std::max(needs[executable], reserves[device]);
  if (!whyoom::sim::Machine::get().take(device, wanted - reserves[device]))
    return CUDA_ERROR_OUT_OF_MEMORY;
  reserves[device] = wanted;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGraphMemTrim(CUdevice device) {
  const std::lock_guard lock(captures_mutex);
  whyoom::sim::Machine::get().give_back(device, std::exchange(reserves[device], 0));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute /*attribute*/,
                                      void* value) {
  const std::lock_guard lock(captures_mutex);
  *static_cast<uint64_t*>(value) = reserves[device];
  return CUDA_SUCCESS;
}

CUresult cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*after*/,
                        size_t /*count*/, CUgraphNodeParams* parameters) {
  return add_node(node, graph, *parameters);
}

CUresult cuGraphAddNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*after*/,
                           const CUgraphEdgeData* /*edges*/, size_t /*count*/,
                           CUgraphNodeParams* parameters) {
  return add_node(node, graph, *parameters);
}

CUresult cuGraphGetNodes(CUgraph /*graph*/, CUgraphNode* nodes, size_t* count) {
  return list_one_node(nodes, count);
}

CUresult cuGraphGetRootNodes(CUgraph /*graph*/, CUgraphNode* nodes, size_t* count) {
  return list_one_node(nodes, count);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode* /*after*/,
                                     const CUgraphEdgeData* /*edges*/, size_t /*count*/,
                                     CUstreamCaptureMode /*mode*/) {
  const std::lock_guard lock(captures_mutex);
  return captures().try_emplace(stream, graph).second ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return cuStreamBeginCaptureToGraph(stream, new_graph(), nullptr, nullptr, 0, mode);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const std::lock_guard lock(captures_mutex);
  *status =
      captures().contains(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const std::lock_guard lock(captures_mutex);
  const auto capture = captures().extract(stream);
  *graph = capture ? capture.mapped() : nullptr;
  return capture ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

}  // extern "C"
