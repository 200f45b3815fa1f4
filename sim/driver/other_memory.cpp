// Pitched, managed, array, registered and imported memory.
#include <cstring>

#include "sim/driver/card.h"
#include "sim/driver/tracing.h"

using whyoom::sim::current_context;
using whyoom::sim::Machine;

namespace {

// It takes none of the card. An import has the size of the original, and not its contents.
CUresult give_addresses(CUdeviceptr* address, size_t bytes) {
  if (current_context() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *address = reinterpret_cast<CUdeviceptr>(
      Machine::get().allocate_addresses(current_context()->device, bytes, current_context()));
  return *address != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

size_t channel_bytes(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2;
    default:
      return 4;
  }
}

// An array's handle is its address.
template <typename Handle>
CUresult make_array(Handle* array, CUDA_ARRAY3D_DESCRIPTOR shape, unsigned levels) {
  size_t bytes = 0;
  for (unsigned level = 0; level < levels; ++level) {
    bytes += std::max<size_t>(shape.Width, 1) * std::max<size_t>(shape.Height, 1) *
             std::max<size_t>(shape.Depth, 1) * shape.NumChannels * channel_bytes(shape.Format);
    shape.Width /= 2;
    shape.Height /= 2;
    if ((shape.Flags & CUDA_ARRAY3D_LAYERED) == 0) shape.Depth /= 2;
  }
  return cuMemAlloc(reinterpret_cast<CUdeviceptr*>(array), bytes);
}

struct Shared {
  CUdeviceptr original;
  size_t bytes;
};
struct Opened {
  CUdeviceptr address;
  int count;
};
std::mutex opened_mutex;
std::map<CUdeviceptr, Opened> opened;  // by the original

}  // namespace

extern "C" {

CUresult cuMemAllocPitch(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                         unsigned element) {
  SIM_TRACE(cuMemAllocPitch, address, pitch, width, height, element);
  constexpr size_t kAlignment = 512;
  *pitch = (width + kAlignment - 1) / kAlignment * kAlignment;
  return cuMemAlloc(address, *pitch * height);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned flags) {
  SIM_TRACE(cuMemAllocManaged, address, bytes, flags);
  return bytes != 0 ? give_addresses(address, bytes) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuArrayCreate(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  SIM_TRACE(cuArrayCreate, array, shape);
  return make_array(array, {shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0},
                    1);
}

CUresult cuArray3DCreate(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  SIM_TRACE(cuArray3DCreate, array, shape);
  return make_array(array, *shape, 1);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                                unsigned levels) {
  SIM_TRACE(cuMipmappedArrayCreate, array, shape, levels);
  return make_array(array, *shape, levels);
}

CUresult cuArrayDestroy(CUarray array) {
  SIM_TRACE(cuArrayDestroy, array);
  return cuMemFree(reinterpret_cast<CUdeviceptr>(array));
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
  SIM_TRACE(cuMipmappedArrayDestroy, array);
  return cuMemFree(reinterpret_cast<CUdeviceptr>(array));
}

CUresult cuMemHostRegister(void* address, size_t bytes, unsigned flags) {
  SIM_TRACE(cuMemHostRegister, address, bytes, flags);
  return Machine::get().take(Machine::kHost, bytes) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemHostUnregister(void* address) {
  SIM_TRACE(cuMemHostUnregister, address);
  return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  Shared shared{};
  if (const CUresult error = cuMemGetAddressRange(&shared.original, &shared.bytes, address))
    return error;
  // At the end, so that it is lost if the whole struct is not passed on.
  std::memcpy(std::end(handle->reserved) - sizeof shared, &shared, sizeof shared);
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  SIM_TRACE(cuIpcOpenMemHandle, address, handle, flags);
  Shared shared{};
  std::memcpy(&shared, std::end(handle.reserved) - sizeof shared, sizeof shared);
  const std::lock_guard lock(opened_mutex);
  Opened& entry = opened[shared.original];
  if (const CUresult error =
          entry.count == 0 ? give_addresses(&entry.address, shared.bytes) : CUDA_SUCCESS)
    return error;
  ++entry.count;
  *address = entry.address;
  return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  SIM_TRACE(cuIpcCloseMemHandle, address);
  const std::lock_guard lock(opened_mutex);
  for (auto& [original, entry] : opened) {
    if (entry.address == address && entry.count > 0)
      return --entry.count > 0 ? CUDA_SUCCESS : cuMemFree(address);
  }
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuImportExternalMemory(CUexternalMemory* memory,
                                const CUDA_EXTERNAL_MEMORY_HANDLE_DESC* /*from*/) {
  static char any;
  *memory = reinterpret_cast<CUexternalMemory>(&any);
  return CUDA_SUCCESS;
}

CUresult cuExternalMemoryGetMappedBuffer(CUdeviceptr* address, CUexternalMemory memory,
                                         const CUDA_EXTERNAL_MEMORY_BUFFER_DESC* buffer) {
  SIM_TRACE(cuExternalMemoryGetMappedBuffer, address, memory, buffer);
  return give_addresses(address, buffer->size);
}

}  // extern "C"
