// What Triton and other just-in-time compilers ask about a kernel before they launch it.
#include <cuda.h>

extern "C" {

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction /*kernel*/) {
  *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024
           : attribute == CU_FUNC_ATTRIBUTE_NUM_REGS            ? 32
                                                                : 0;
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction /*kernel*/,
                                                     int /*block_size*/, size_t /*shared*/) {
  *blocks = 2;
  return CUDA_SUCCESS;
}

}  // extern "C"
