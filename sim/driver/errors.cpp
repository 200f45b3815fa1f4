#include "sim/errors.h"

#include <cuda.h>

extern "C" {

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = whyoom::sim::error_text(error).driver_name;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** message) {
  *message = whyoom::sim::error_text(error).message;
  return CUDA_SUCCESS;
}

}  // extern "C"
