// The runtime's pitched, managed, array, registered and stream-ordered memory.
#include "sim/runtime/driver_link.h"

using whyoom::sim::enter_context;
using whyoom::sim::result;

namespace {

CUdeviceptr* as_address(void** pointer) { return reinterpret_cast<CUdeviceptr*>(pointer); }

}  // namespace

// Calls the driver in the current device's context.
#define IN_CONTEXT(name, ...)                                       \
  if (const CUresult error = enter_context()) return result(error); \
  return result(DRIVER(name)(__VA_ARGS__))

extern "C" {

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  IN_CONTEXT(cuMemAllocPitch, as_address(pointer), pitch, width, height, 4);
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* pitched, cudaExtent extent) {
  *pitched = {nullptr, 0, extent.width, extent.height};
  IN_CONTEXT(cuMemAllocPitch, as_address(&pitched->ptr), &pitched->pitch, extent.width,
             extent.height * extent.depth, 4);
}

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned flags) {
  IN_CONTEXT(cuMemAllocManaged, as_address(pointer), bytes, flags);
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* format,
                              cudaExtent extent, unsigned flags) {
  const auto channels =
      static_cast<unsigned>((format->x + format->y + format->z + format->w) / format->x);
  const CUarray_format type = format->x == 8    ? CU_AD_FORMAT_UNSIGNED_INT8
                              : format->x == 16 ? CU_AD_FORMAT_HALF
                                                : CU_AD_FORMAT_FLOAT;
  const CUDA_ARRAY3D_DESCRIPTOR shape{extent.width, extent.height, extent.depth,
                                      type,         channels,      flags};
  IN_CONTEXT(cuArray3DCreate, reinterpret_cast<CUarray*>(array), &shape);
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width,
                            size_t height, unsigned flags) {
  return cudaMalloc3DArray(array, format, {width, height, 0}, flags);
}

cudaError_t cudaFreeArray(cudaArray_t array) {
  IN_CONTEXT(cuArrayDestroy, reinterpret_cast<CUarray>(array));
}

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned flags) {
  IN_CONTEXT(cuMemHostRegister, pointer, bytes, flags);
}

cudaError_t cudaHostUnregister(void* pointer) { IN_CONTEXT(cuMemHostUnregister, pointer); }

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  IN_CONTEXT(cuMemAllocAsync, as_address(pointer), bytes, stream);
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  IN_CONTEXT(cuMemAllocFromPoolAsync, as_address(pointer), bytes, pool, stream);
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  IN_CONTEXT(cuMemFreeAsync, reinterpret_cast<CUdeviceptr>(pointer), stream);
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return result(DRIVER(cuDeviceGetDefaultMemPool)(pool, device));
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
  return result(DRIVER(cuDeviceGetMemPool)(pool, device));
}

// The driver and the runtime lay out a pool's properties, and number its attributes, alike.
cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  IN_CONTEXT(cuMemPoolCreate, pool, reinterpret_cast<const CUmemPoolProps*>(properties));
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) { IN_CONTEXT(cuMemPoolDestroy, pool); }

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t keep) {
  IN_CONTEXT(cuMemPoolTrimTo, pool, keep);
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  IN_CONTEXT(cuMemPoolGetAttribute, pool, static_cast<CUmemPool_attribute>(attribute), value);
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  IN_CONTEXT(cuMemPoolSetAttribute, pool, static_cast<CUmemPool_attribute>(attribute), value);
}

cudaError_t cudaDeviceGetGraphMemAttribute(int device, cudaGraphMemAttributeType attribute,
                                           void* value) {
  return result(DRIVER(cuDeviceGetGraphMemAttribute)(
      device, static_cast<CUgraphMem_attribute>(attribute), value));
}

}  // extern "C"
