// Virtual memory, from which XLA takes all of its own. Two mappings of one allocation do not share
// their contents.
#include <sys/mman.h>

#include "sim/driver/card.h"
#include "sim/driver/tracing.h"
#include "sim/memory_file.h"

using whyoom::sim::Machine;

namespace {

constexpr size_t kGranularity = size_t{2} << 20;

// It lives while any handle or mapping refers to it.
struct Allocation {
  CUmemAllocationProp properties;
  size_t bytes;
  int device;
  bool is_imported = false;
  std::atomic<int> references = 1;
};

struct Mapping {
  size_t bytes;
  Allocation* allocation;
};

std::mutex mappings_mutex;
std::map<CUdeviceptr, Mapping>& mappings() {
  static auto* all = new std::map<CUdeviceptr, Mapping>;  // jobs free memory during exit
  return *all;
}

Allocation* unwrap(CUmemGenericAllocationHandle handle) {
  return reinterpret_cast<Allocation*>(handle);
}

void drop(Allocation* allocation) {
  if (--allocation->references > 0) return;
  if (!allocation->is_imported) Machine::get().give_back(allocation->device, allocation->bytes);
  delete allocation;
}

}  // namespace

extern "C" {

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp* /*properties*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  *bytes = kGranularity;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t alignment,
                             CUdeviceptr /*wanted*/, unsigned long long /*flags*/) {
  alignment = std::max(alignment, kGranularity);
  void* mapped = mmap(nullptr, bytes + alignment, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  const size_t before = -reinterpret_cast<uintptr_t>(mapped) % alignment;
  if (before != 0) munmap(mapped, before);
  munmap(static_cast<char*>(mapped) + before + bytes, alignment - before);
  *address = reinterpret_cast<CUdeviceptr>(mapped) + before;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  munmap(reinterpret_cast<void*>(address), bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  SIM_TRACE(cuMemCreate, handle, bytes, properties, flags);
  const bool on_device = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  const int device = on_device ? properties->location.id : Machine::kHost;
  if (bytes == 0 || bytes % kGranularity != 0) return CUDA_ERROR_INVALID_VALUE;
  if (on_device && !Machine::get().has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  if (!Machine::get().take(device, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  *handle = reinterpret_cast<uintptr_t>(new Allocation{*properties, bytes, device});
  return CUDA_SUCCESS;
}

// The descriptor is a file with the allocation's description.
CUresult cuMemExportToShareableHandle(void* descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType /*type*/,
                                      unsigned long long /*flags*/) {
  const int file = *static_cast<int*>(descriptor) =
      whyoom::sim::memory_file("simulated memory", false);
  return write(file, unwrap(handle), sizeof(Allocation)) > 0 ? CUDA_SUCCESS
                                                             : CUDA_ERROR_OPERATING_SYSTEM;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* descriptor,
                                        CUmemAllocationHandleType type) {
  SIM_TRACE(cuMemImportFromShareableHandle, handle, descriptor, type);
  Allocation original{};
  if (pread(static_cast<int>(reinterpret_cast<intptr_t>(descriptor)), &original, sizeof original,
            0) <= 0)
    return CUDA_ERROR_INVALID_VALUE;
  *handle = reinterpret_cast<uintptr_t>(
      new Allocation{original.properties, original.bytes, original.device, true});
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  SIM_TRACE(cuMemRelease, handle);
  drop(unwrap(handle));
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                CUmemGenericAllocationHandle handle) {
  *properties = unwrap(handle)->properties;
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  SIM_TRACE(cuMemMap, address, bytes, offset, handle, flags);
  if (mprotect(reinterpret_cast<void*>(address), bytes, PROT_READ | PROT_WRITE) != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const std::lock_guard lock(mappings_mutex);
  ++unwrap(handle)->references;
  mappings()[address] = {bytes, unwrap(handle)};
  Machine::get().add_mapping(address, bytes, unwrap(handle)->device);
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  SIM_TRACE(cuMemUnmap, address, bytes);
  const std::lock_guard lock(mappings_mutex);
  auto mapping = mappings().find(address);
  if (mapping == mappings().end()) return CUDA_ERROR_INVALID_VALUE;
  for (; mapping != mappings().end() && mapping->first < address + bytes;
       mapping = mappings().erase(mapping)) {
    Machine::get().remove_mapping(mapping->first);
    drop(mapping->second.allocation);
  }
  madvise(reinterpret_cast<void*>(address), bytes, MADV_DONTNEED);
  return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  SIM_TRACE(cuMemRetainAllocationHandle, handle, address);
  const auto region = Machine::get().region_at(address);
  if (!region || !region->is_mapping) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard lock(mappings_mutex);
  Allocation* allocation = mappings().at(region->start).allocation;
  ++allocation->references;
  *handle = reinterpret_cast<uintptr_t>(allocation);
  return CUDA_SUCCESS;
}

}  // extern "C"
