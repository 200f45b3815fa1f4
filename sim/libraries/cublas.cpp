// The cuBLAS queries whose answers callers read.
#include <cublasLt.h>
#include <cublas_v2.h>

#include <cstring>

#include "sim/libraries/own_memory.h"
#include "sim/stubs.h"

extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = static_cast<cublasHandle_t>(whyoom::sim::new_handle());
  return whyoom::sim::take_library_memory() ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasGetMathMode(cublasHandle_t /*handle*/, cublasMath_t* mode) {
  *mode = CUBLAS_DEFAULT_MATH;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetPointerMode(cublasHandle_t /*handle*/, cublasPointerMode_t* mode) {
  *mode = CUBLAS_POINTER_MODE_HOST;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t /*preference*/, int /*wanted*/,
    cublasLtMatmulHeuristicResult_t results[], int* found) {
  results[0] = {};
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

// Every attribute of an algorithm or a descriptor reads as zero.
#define SIM_ZERO_ATTRIBUTE(name, Owner, Attribute)                                         \
  cublasStatus_t name(Owner /*owner*/, Attribute /*attribute*/, void* value, size_t bytes, \
                      size_t* written) {                                                   \
    if (value != nullptr) std::memset(value, 0, bytes);                                    \
    if (written != nullptr) *written = bytes;                                              \
    return CUBLAS_STATUS_SUCCESS;                                                          \
  }
SIM_ZERO_ATTRIBUTE(cublasLtMatmulAlgoConfigGetAttribute, const cublasLtMatmulAlgo_t*,
                   cublasLtMatmulAlgoConfigAttributes_t)
SIM_ZERO_ATTRIBUTE(cublasLtMatmulAlgoCapGetAttribute, const cublasLtMatmulAlgo_t*,
                   cublasLtMatmulAlgoCapAttributes_t)
SIM_ZERO_ATTRIBUTE(cublasLtMatmulDescGetAttribute, cublasLtMatmulDesc_t,
                   cublasLtMatmulDescAttributes_t)
SIM_ZERO_ATTRIBUTE(cublasLtMatrixLayoutGetAttribute, cublasLtMatrixLayout_t,
                   cublasLtMatrixLayoutAttribute_t)

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t /*handle*/,
                                       cublasLtMatmulDesc_t /*operation*/,
                                       cublasLtMatrixLayout_t /*a*/, cublasLtMatrixLayout_t /*b*/,
                                       cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
                                       const cublasLtMatmulAlgo_t* /*algorithm*/,
                                       cublasLtMatmulHeuristicResult_t* result) {
  *result = {};
  return CUBLAS_STATUS_SUCCESS;
}

}  // extern "C"
