// The driver's allocations, copies and fills.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "sim/driver/card.h"
#include "sim/driver/modules.h"
#include "sim/driver/tracing.h"

using whyoom::sim::current_context;
using whyoom::sim::Machine;

namespace {

// Small copies carry what frameworks read back (shapes, flags, indices). A large one to a device
// has weights or data that no kernel will read, and would cost host memory.
constexpr size_t kLargestDeviceCopy = size_t{1} << 20;
// A model or a dataset can also come in many small pieces, so these have a budget.
constexpr size_t kLargestFreeCopy = size_t{64} << 10;
constexpr size_t kBudget = size_t{256} << 20;
constexpr uintptr_t kPage = 4096;

void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

bool on_device(const void* address) {
  const auto region = Machine::get().region_at(address);
  return region && region->device != Machine::kHost;
}

// Dropped pages read as zeros and cost no host memory.
void clear(uintptr_t address, size_t bytes) {
  const uintptr_t first_page = (address + kPage - 1) & ~(kPage - 1);
  const uintptr_t last_page = (address + bytes) & ~(kPage - 1);
  std::memset(pointer(address), 0, first_page - address);
  madvise(pointer(first_page), last_page - first_page, MADV_DONTNEED);
  std::memset(pointer(last_page), 0, address + bytes - last_page);
}

bool is_worth_carrying(size_t bytes) {
  static std::atomic<size_t> spent = 0;
  return bytes <= kLargestDeviceCopy && (spent += bytes) <= kBudget;
}

CUresult copy(void* to, const void* from, size_t bytes) {
  if (const CUresult error = whyoom::sim::sticky_error()) return error;
  if (bytes <= kLargestFreeCopy || !on_device(to) || is_worth_carrying(bytes)) {
    std::memmove(to, from, bytes);
  } else {
    clear(reinterpret_cast<uintptr_t>(to), bytes);
  }
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  SIM_TRACE(cuMemAlloc, address, bytes);
  if (current_context() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (address == nullptr || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  void* memory = Machine::get().allocate(current_context()->device, bytes);
  if (memory == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  SIM_TRACE(cuMemFree, address);
  return whyoom::sim::free_in_pool(address) ? CUDA_SUCCESS : cuMemFreeHost(pointer(address));
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  if (current_context() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  whyoom::sim::check_not_in_callback();
  if (const CUresult error = whyoom::sim::sticky_error()) return error;
  *free = Machine::get().free_bytes(current_context()->device);
  *total = Machine::get().capacity();
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  SIM_TRACE(cuMemHostAlloc, address, bytes, flags);
  *address = bytes == 0 ? nullptr : Machine::get().allocate(Machine::kHost, bytes);
  return *address != nullptr || bytes == 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAllocHost(void** address, size_t bytes) {
  SIM_TRACE(cuMemAllocHost, address, bytes);
  return cuMemHostAlloc(address, bytes, 0);
}

CUresult cuMemFreeHost(void* address) {
  SIM_TRACE(cuMemFreeHost, address);
  return address == nullptr || Machine::get().free(address) ? CUDA_SUCCESS
                                                            : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const auto region = Machine::get().region_at(pointer(address));
  if (!region && !whyoom::sim::is_in_a_modules_variable(address)) return CUDA_ERROR_INVALID_VALUE;
  // Pinned memory and variables belong to the context that made them, which is taken to be this
  // one.
  const int own = current_context() != nullptr ? current_context()->device : 0;
  const bool is_pinned = region && region->device == Machine::kHost;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      *static_cast<unsigned*>(value) = is_pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
      return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      *static_cast<int*>(value) = region && !is_pinned ? region->device : own;
      return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      *static_cast<unsigned*>(value) = whyoom::sim::is_in_managed_pool(address) ? 1 : 0;
      return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      *static_cast<CUdeviceptr*>(value) = address;
      return CUDA_SUCCESS;
    default:
      return CUDA_ERROR_NOT_SUPPORTED;
  }
}

CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* bytes, CUdeviceptr address) {
  const auto region = Machine::get().region_at(pointer(address));
  if (!region) return CUDA_ERROR_INVALID_VALUE;
  if (start != nullptr) *start = region->start;
  if (bytes != nullptr) *bytes = region->bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy(pointer(to), pointer(from), bytes);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return copy(pointer(to), from, bytes);
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  const CUresult result = copy(to, pointer(from), bytes);
  // TensorFlow reads a branch's condition so, and aborts on a stale byte that is no boolean.
  if (auto* byte = static_cast<unsigned char*>(to);
      result == CUDA_SUCCESS && bytes == 1 && *byte > 1)
    *byte = 1;
  return result;
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char value, size_t bytes) {
  if (value == 0 && bytes >= 2 * kPage && on_device(pointer(address))) {
    clear(address, bytes);
  } else {
    std::memset(pointer(address), value, bytes);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemsetD32(CUdeviceptr address, unsigned value, size_t count) {
  if (value == 0) return cuMemsetD8(address, 0, count * sizeof value);
  if (count * sizeof value <= kLargestDeviceCopy) {
    std::fill_n(static_cast<unsigned*>(pointer(address)), count, value);
  }
  return CUDA_SUCCESS;
}

// Streams do their work at once.
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream /*stream*/) {
  return cuMemcpy(to, from, bytes);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream /*stream*/) {
  return cuMemcpy(to, from, bytes);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream /*stream*/) {
  return cuMemcpyHtoD(to, from, bytes);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream /*stream*/) {
  return cuMemcpyDtoH(to, from, bytes);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes,
                         CUstream /*stream*/) {
  return cuMemsetD8(address, value, bytes);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream /*stream*/) {
  return cuMemsetD32(address, value, count);
}

}  // extern "C"
