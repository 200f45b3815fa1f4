// cuDNN's older convolution API, which PyTorch 1.x uses: one algorithm, with no workspace.
#include <cudnn.h>

namespace {

template <typename Result>
cudnnStatus_t one_algorithm(int* found, Result* results) {
  *found = 1;
  results[0] = {};
  results[0].determinism = CUDNN_DETERMINISTIC;
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

// The three directions differ only in their types and in the order of their descriptors.
// NOLINTBEGIN(readability-named-parameter, bugprone-macro-parentheses)
#define SIM_CONVOLUTION(Direction, Short, A, B, Out)                                           \
  cudnnStatus_t cudnnGetConvolution##Direction##Algorithm_v7(                                  \
      cudnnHandle_t, A, B, cudnnConvolutionDescriptor_t, Out, int, int* found,                 \
      cudnnConvolution##Short##AlgoPerf_t* results) {                                          \
    return one_algorithm(found, results);                                                      \
  }                                                                                            \
  cudnnStatus_t cudnnFindConvolution##Direction##AlgorithmEx(                                  \
      cudnnHandle_t, A, const void*, B, const void*, cudnnConvolutionDescriptor_t, Out, void*, \
      int, int* found, cudnnConvolution##Short##AlgoPerf_t* results, void*, size_t) {          \
    return one_algorithm(found, results);                                                      \
  }                                                                                            \
  cudnnStatus_t cudnnGetConvolution##Direction##WorkspaceSize(                                 \
      cudnnHandle_t, A, B, cudnnConvolutionDescriptor_t, Out, cudnnConvolution##Short##Algo_t, \
      size_t* bytes) {                                                                         \
    *bytes = 0;                                                                                \
    return CUDNN_STATUS_SUCCESS;                                                               \
  }

using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;

extern "C" {
SIM_CONVOLUTION(Forward, Fwd, Tensor, Filter, Tensor)
SIM_CONVOLUTION(BackwardData, BwdData, Filter, Tensor, Tensor)
SIM_CONVOLUTION(BackwardFilter, BwdFilter, Tensor, Tensor, Filter)
}
// NOLINTEND(readability-named-parameter, bugprone-macro-parentheses)
