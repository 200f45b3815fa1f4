// XLA records most programs as CUDA graphs. Their kernels and copies do nothing, like any kernel.
#include <cuda.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "sim/stubs.h"

#undef cuGraphAddNode

namespace {

std::mutex captures_mutex;

std::map<CUstream, CUgraph>& captures() {
  static auto* all = new std::map<CUstream, CUgraph>;  // jobs use streams during exit
  return *all;
}

CUgraph new_graph() { return static_cast<CUgraph>(whyoom::sim::new_handle()); }

// Nodes are not kept, but callers refuse a graph with none.
CUresult list_one_node(CUgraphNode* nodes, size_t* count) {
  if (nodes != nullptr && *count != 0) *nodes = static_cast<CUgraphNode>(whyoom::sim::new_handle());
  *count = 1;
  return CUDA_SUCCESS;
}

CUresult add_node(CUgraphNode* node, CUgraphNodeParams& parameters, void* caller) {
  if (parameters.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    static std::atomic_flag said;
    return static_cast<CUresult>(whyoom::sim::refuse("a graph's own allocations", caller, said));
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

extern "C" {

CUresult cuGraphAddNode(CUgraphNode* node, CUgraph /*graph*/, const CUgraphNode* /*after*/,
                        size_t /*count*/, CUgraphNodeParams* parameters) {
  return add_node(node, *parameters, __builtin_return_address(0));
}

CUresult cuGraphAddNode_v2(CUgraphNode* node, CUgraph /*graph*/, const CUgraphNode* /*after*/,
                           const CUgraphEdgeData* /*edges*/, size_t /*count*/,
                           CUgraphNodeParams* parameters) {
  return add_node(node, *parameters, __builtin_return_address(0));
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
