// Stream-ordered pools. A simulated pool keeps nothing idle: it takes and returns exact sizes.
#include "sim/driver/card.h"

using whyoom::sim::current_context;
using whyoom::sim::Machine;

struct CUmemPoolHandle_st {
  int device = 0;
  uint64_t used = 0;
  uint64_t most_used = 0;
  uint64_t threshold = 0;  // only remembered
};

namespace {

std::mutex pools_mutex;
std::array<CUmemPoolHandle_st, whyoom::sim::kMaxDevices> default_pools;

std::map<CUdeviceptr, CUmemoryPool>& owners() {
  static auto* all = new std::map<CUdeviceptr, CUmemoryPool>;  // jobs free memory during exit
  return *all;
}

}  // namespace

extern "C" {

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  if (!Machine::get().has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  *pool = &default_pools[device];
  (*pool)->device = device;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return cuDeviceGetDefaultMemPool(pool, device);
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  if (!Machine::get().has_device(properties->location.id)) return CUDA_ERROR_INVALID_DEVICE;
  *pool = new CUmemPoolHandle_st{properties->location.id};
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  const std::lock_guard lock(pools_mutex);
  switch (attribute) {
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
      *static_cast<uint64_t*>(value) = pool->used;
      return CUDA_SUCCESS;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
      *static_cast<uint64_t*>(value) = pool->most_used;
      return CUDA_SUCCESS;
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      *static_cast<uint64_t*>(value) = pool->threshold;
      return CUDA_SUCCESS;
    default:
      return CUDA_ERROR_NOT_SUPPORTED;
  }
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  const std::lock_guard lock(pools_mutex);
  if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
    pool->threshold = *static_cast<uint64_t*>(value);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool,
                                 CUstream /*stream*/) {
  *address = 0;
  if (bytes == 0) return CUDA_SUCCESS;
  void* memory = Machine::get().allocate(pool->device, bytes);
  if (memory == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(memory);
  const std::lock_guard lock(pools_mutex);
  owners()[*address] = pool;
  pool->used += bytes;
  pool->most_used = std::max(pool->most_used, pool->used);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
  if (current_context() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  CUmemoryPool pool = nullptr;
  cuDeviceGetDefaultMemPool(&pool, current_context()->device);
  return cuMemAllocFromPoolAsync(address, bytes, pool, stream);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream /*stream*/) {
  const auto region = Machine::get().region_at(reinterpret_cast<void*>(address));
  const std::lock_guard lock(pools_mutex);
  if (const auto owner = owners().extract(address); owner && region) {
    owner.mapped()->used -= region->bytes;
  }
  return cuMemFree(address);
}

}  // extern "C"
