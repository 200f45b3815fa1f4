// The size queries of cuDNN's other layers: normalisation, dropout and recurrent networks.
// Recurrent weights have their true size; the other figures are assumptions.
#include <cudnn.h>

#include <algorithm>
#include <vector>

#include "sim/libraries/own_memory.h"
#include "sim/stubs.h"

struct cudnnTensorStruct {
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  std::vector<int> dimensions;
  std::vector<int> strides;
};

struct cudnnRNNStruct {
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  int gates = 0;
  int directions = 0;
  int input = 0;
  int hidden = 0;
  int output = 0;  // smaller than `hidden` under a projection
  int layers = 0;  // counting each direction
};

struct cudnnRNNDataStruct {
  size_t tokens = 0;
};

namespace {

template <typename Descriptor>
cudnnStatus_t create(Descriptor** descriptor) {
  *descriptor = new Descriptor;
  return CUDNN_STATUS_SUCCESS;
}

template <typename Descriptor>
cudnnStatus_t destroy(Descriptor* descriptor) {
  delete descriptor;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t answer(size_t* out, size_t bytes) {
  if (out != nullptr) *out = bytes;
  return CUDNN_STATUS_SUCCESS;
}

size_t element_size(const cudnnRNNStruct& rnn) {
  return rnn.type == CUDNN_DATA_DOUBLE ? 8 : rnn.type == CUDNN_DATA_FLOAT ? 4 : 2;
}

// A layer's matrices are numbered: those on the input, those on the state, then the projection.
std::pair<int, int> matrix_shape(const cudnnRNNStruct& rnn, int layer, int matrix) {
  if (matrix == 2 * rnn.gates) return {rnn.output, rnn.output == rnn.hidden ? 0 : rnn.hidden};
  if (matrix >= rnn.gates) return {rnn.hidden, rnn.output};
  return {rnn.hidden, layer < rnn.directions ? rnn.input : rnn.output * rnn.directions};
}

// In elements. All matrices come first, then all biases.
size_t matrix_offset(const cudnnRNNStruct& rnn, int layer, int matrix) {
  const int per_layer = 2 * rnn.gates + 1;
  size_t offset = 0;
  for (int earlier = 0; earlier < layer * per_layer + matrix; ++earlier) {
    const auto [rows, columns] = matrix_shape(rnn, earlier / per_layer, earlier % per_layer);
    offset += static_cast<size_t>(rows) * columns;
  }
  return offset;
}

size_t bias_offset(const cudnnRNNStruct& rnn, int layer, int matrix) {
  return matrix_offset(rnn, rnn.layers, 0) +
         static_cast<size_t>(layer * 2 * rnn.gates + matrix) * rnn.hidden;
}

}  // namespace

// The stand-ins name only the parameters that they use.
// NOLINTBEGIN(readability-named-parameter)
extern "C" {

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = static_cast<cudnnHandle_t>(whyoom::sim::new_handle());
  return whyoom::sim::take_library_memory() ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_INTERNAL_ERROR;
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) {
  return create(tensor);
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
  return destroy(tensor);
}
cudnnStatus_t cudnnCreateRNNDescriptor(cudnnRNNDescriptor_t* rnn) { return create(rnn); }
cudnnStatus_t cudnnDestroyRNNDescriptor(cudnnRNNDescriptor_t rnn) { return destroy(rnn); }
cudnnStatus_t cudnnCreateRNNDataDescriptor(cudnnRNNDataDescriptor_t* data) { return create(data); }
cudnnStatus_t cudnnDestroyRNNDataDescriptor(cudnnRNNDataDescriptor_t data) { return destroy(data); }

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                         int rank, const int dimensions[], const int strides[]) {
  *tensor = {type, {dimensions, dimensions + rank}, {strides, strides + rank}};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, int wanted,
                                         cudnnDataType_t* type, int* rank, int dimensions[],
                                         int strides[]) {
  *type = tensor->type;
  *rank = static_cast<int>(tensor->dimensions.size());
  std::copy_n(tensor->dimensions.begin(), std::min(wanted, *rank), dimensions);
  std::copy_n(tensor->strides.begin(), std::min(wanted, *rank), strides);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
    cudnnHandle_t, cudnnBatchNormMode_t, cudnnBatchNormOps_t, cudnnTensorDescriptor_t,
    cudnnTensorDescriptor_t, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t,
    cudnnActivationDescriptor_t, size_t* bytes) {
  return answer(bytes, 0);
}

cudnnStatus_t cudnnGetBatchNormalizationBackwardExWorkspaceSize(
    cudnnHandle_t, cudnnBatchNormMode_t, cudnnBatchNormOps_t, cudnnTensorDescriptor_t,
    cudnnTensorDescriptor_t, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t,
    cudnnTensorDescriptor_t, cudnnTensorDescriptor_t, cudnnActivationDescriptor_t, size_t* bytes) {
  return answer(bytes, 0);
}

cudnnStatus_t cudnnGetBatchNormalizationTrainingExReserveSpaceSize(
    cudnnHandle_t, cudnnBatchNormMode_t, cudnnBatchNormOps_t, cudnnActivationDescriptor_t,
    cudnnTensorDescriptor_t, size_t* bytes) {
  return answer(bytes, 0);
}

cudnnStatus_t cudnnDropoutGetStatesSize(cudnnHandle_t, size_t* bytes) {
  return answer(bytes, size_t{1} << 20);
}

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t rnn, cudnnRNNAlgo_t,
                                       cudnnRNNMode_t cell, cudnnRNNBiasMode_t,
                                       cudnnDirectionMode_t direction, cudnnRNNInputMode_t,
                                       cudnnDataType_t type, cudnnDataType_t, cudnnMathType_t,
                                       int32_t input, int32_t hidden, int32_t projection,
                                       int32_t layers, cudnnDropoutDescriptor_t, uint32_t) {
  const int gates = cell == CUDNN_LSTM ? 4 : cell == CUDNN_GRU ? 3 : 1;
  const int directions = direction == CUDNN_BIDIRECTIONAL ? 2 : 1;
  const int output = projection > 0 ? projection : hidden;
  *rnn = {type, gates, directions, input, hidden, output, layers * directions};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetRNNDataDescriptor(cudnnRNNDataDescriptor_t data, cudnnDataType_t,
                                        cudnnRNNDataLayout_t, int length, int batch, int,
                                        const int[], void*) {
  data->tokens = static_cast<size_t>(length) * batch;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t, cudnnRNNDescriptor_t rnn, size_t* bytes) {
  return answer(bytes, bias_offset(*rnn, rnn->layers, 0) * element_size(*rnn));
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t, cudnnRNNDescriptor_t rnn, int32_t layer,
                                      size_t, const void* weights, int32_t matrix,
                                      cudnnTensorDescriptor_t matrix_tensor, void** matrix_address,
                                      cudnnTensorDescriptor_t bias_tensor, void** bias_address) {
  const auto describe = [&](cudnnTensorDescriptor_t tensor, void** address, size_t offset,
                            std::pair<int, int> shape) {
    const auto [rows, columns] = shape;
    if (tensor != nullptr) *tensor = {rnn->type, {1, rows, columns}, {rows * columns, columns, 1}};
    if (address != nullptr) {
      *address = static_cast<char*>(const_cast<void*>(weights)) + offset * element_size(*rnn);
    }
  };
  describe(matrix_tensor, matrix_address, matrix_offset(*rnn, layer, matrix),
           matrix_shape(*rnn, layer, matrix));
  describe(bias_tensor, bias_address, bias_offset(*rnn, layer, matrix), {rnn->hidden, 1});
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t, cudnnRNNDescriptor_t rnn,
                                        cudnnForwardMode_t mode, cudnnRNNDataDescriptor_t data,
                                        size_t* workspace, size_t* reserve) {
  const size_t one_layers_gates = data->tokens * rnn->hidden * rnn->gates * element_size(*rnn);
  answer(workspace, one_layers_gates);
  return answer(reserve, mode == CUDNN_FWD_MODE_TRAINING ? one_layers_gates * rnn->layers : 0);
}

}  // extern "C"
// NOLINTEND(readability-named-parameter)
