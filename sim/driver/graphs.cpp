// XLA records most programs as CUDA graphs. Their kernels and copies do nothing, like any kernel.
#include <cuda.h>

#include "sim/stubs.h"

#undef cuGraphAddNode

namespace {

CUresult add_node(CUgraphNode* node, const CUgraphNodeParams& parameters, void* caller) {
  if (parameters.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    static std::atomic_flag said;
    return static_cast<CUresult>(whyoom::sim::refuse("a graph's own allocations", caller, said));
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

}  // extern "C"
