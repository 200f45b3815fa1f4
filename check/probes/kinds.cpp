// kind-probe KIND [ROUTE [RUNTIME...]]: plants one kind of memory, prints what should be live, and
// overflows. kind-probe list: the kinds.
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <span>
#include <string>
#include <utility>

#include "check/probes/driver.h"

namespace whyoom::check {
namespace {

// By kind, and under `idle` what the driver's pools keep unused.
using Expected = std::map<std::string, uint64_t>;

Expected pitched() {
  enter_primary_context();
  CUdeviceptr address = 0;
  size_t pitch = 0;
  CALL(cuMemAllocPitch, &address, &pitch, 3000, 100, 4);
  CALL(cuMemFree, address);
  CALL(cuMemAllocPitch, &address, &pitch, 1001, 300, 4);
  return {{"pitched", pitch * 300}};
}

Expected arrays() {
  enter_primary_context();
  CUarray array = nullptr;
  CUmipmappedArray levels = nullptr;
  const CUDA_ARRAY_DESCRIPTOR flat{256, 128, CU_AD_FORMAT_FLOAT, 4};
  const CUDA_ARRAY3D_DESCRIPTOR deep{64, 32, 16, CU_AD_FORMAT_HALF, 2, 0};
  CALL(cuArrayCreate, &array, &flat);
  CALL(cuArrayDestroy, array);
  CALL(cuMipmappedArrayCreate, &levels, &deep, 2);
  CALL(cuMipmappedArrayDestroy, levels);
  CALL(cuArrayCreate, &array, &flat);
  CALL(cuArray3DCreate, &array, &deep);
  CALL(cuMipmappedArrayCreate, &levels, &deep, 3);
  constexpr uint64_t kDeep = uint64_t{64} * 32 * 16 * 2 * 2;
  return {{"array", uint64_t{256} * 128 * 16 + kDeep + (kDeep + kDeep / 8 + kDeep / 64)}};
}

// Asking for more than is free can hang a GPU.
Expected managed() {
  enter_primary_context();
  size_t free = 0;
  size_t total = 0;
  CALL(cuMemGetInfo, &free, &total);
  if (free < 64 * kMiB) std::exit(unavailable("too little of the card is free"));
  CUdeviceptr address = 0;
  CALL(cuMemAllocManaged, &address, 5 * kMiB, CU_MEM_ATTACH_GLOBAL);
  CALL(cuMemFree, address);
  CALL(cuMemAllocManaged, &address, 3 * kMiB, CU_MEM_ATTACH_GLOBAL);
  return {{"managed", 3 * kMiB}};
}

Expected pinned() {
  enter_primary_context();
  void* memory = nullptr;
  CALL(cuMemAllocHost, &memory, 5 * kMiB);
  CALL(cuMemFreeHost, memory);
  CALL(cuMemAllocHost, &memory, kMiB);
  CALL(cuMemHostAlloc, &memory, 2 * kMiB, 0);
  memory = mmap(nullptr, 8 * kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CALL(cuMemHostRegister, memory, 8 * kMiB, 0);
  CALL(cuMemHostUnregister, memory);
  CALL(cuMemHostRegister, memory, 4 * kMiB, 0);
  return {{"pinned", 7 * kMiB}};
}

uint64_t idle_in(CUmemoryPool pool) {
  uint64_t reserved = 0;
  uint64_t used = 0;
  CALL(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved);
  CALL(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used);
  return reserved - used;
}

Expected stream_ordered() {
  enter_primary_context();
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemoryPool own = nullptr;
  CUmemoryPool standard = nullptr;
  CALL(cuMemPoolCreate, &own, &properties);
  CALL(cuDeviceGetDefaultMemPool, &standard, 0);
  CUdeviceptr address = 0;
  CALL(cuMemAllocAsync, &address, 3 * kMiB, nullptr);
  CALL(cuMemAllocFromPoolAsync, &address, 7 * kMiB, own, nullptr);
  CALL(cuMemAllocAsync, &address, 100 * kMiB, nullptr);
  CALL(cuMemFreeAsync, address, nullptr);
  CALL(cuMemAllocFromPoolAsync, &address, kMiB, own, nullptr);
  CALL(cuStreamSynchronize, nullptr);
  CALL(cuMemFree, address);
  return {{"stream-ordered", 10 * kMiB}, {"idle", idle_in(own) + idle_in(standard)}};
}

Expected virtual_memory() {
  enter_primary_context();
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  size_t unit = 0;
  CUdeviceptr start = 0;
  CALL(cuMemGetAllocationGranularity, &unit, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  CALL(cuMemAddressReserve, &start, 64 * unit, 0, 0, 0);
  const auto create = [&](size_t units) {
    CUmemGenericAllocationHandle handle = 0;
    CALL(cuMemCreate, &handle, units * unit, &properties, 0);
    return handle;
  };
  // Powers of two, so that the sum tells which are live. Each lies at its own size.
  const auto map = [&](size_t units) {
    const CUmemGenericAllocationHandle handle = create(units);
    CALL(cuMemMap, start + units * unit, units * unit, 0, handle, 0);
    return handle;
  };
  create(1);                   // never mapped: live
  CALL(cuMemRelease, map(2));  // only its mapping is left: live
  CALL(cuMemRelease, map(4));  // these two go with one unmap
  CALL(cuMemRelease, map(8));
  CALL(cuMemUnmap, start + 4 * unit, 12 * unit);
  map(16);  // freed as NCCL does
  CUmemGenericAllocationHandle again = 0;
  CALL(cuMemRetainAllocationHandle, &again, reinterpret_cast<void*>(start + 16 * unit));
  CALL(cuMemRelease, again);
  CALL(cuMemUnmap, start + 16 * unit, 16 * unit);
  CALL(cuMemRelease, again);
  map(32);  // only its handle is left: live
  CALL(cuMemUnmap, start + 32 * unit, 32 * unit);
  return {{"virtual", (1 + 2 + 32) * unit}};
}

Expected graph() {
  enter_primary_context();
  CUstream stream = nullptr;
  CUgraph recorded = nullptr;
  CUgraphExec executable = nullptr;
  CUdeviceptr address = 0;
  CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  CALL(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  CALL(cuMemAllocAsync, &address, 40 * kMiB, stream);
  CALL(cuStreamEndCapture, stream, &recorded);
  CUDA_MEM_ALLOC_NODE_PARAMS added{};
  added.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  added.poolProps.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  added.bytesize = 24 * kMiB;
  CUgraphNode node = nullptr;
  CALL(cuGraphAddMemAllocNode, &node, recorded, nullptr, 0, &added);
  CALL(cuGraphInstantiateWithFlags, &executable, recorded, 0);
  CALL(cuGraphLaunch, executable, stream);
  uint64_t reserved = 0;
  CALL(cuDeviceGetGraphMemAttribute, 0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &reserved);
  if (reserved < 64 * kMiB) std::exit(kMisbehaved);
  return {{"graph", reserved}};
}

// A second process holds the memory until this one ends.
Expected imported() {
  constexpr size_t kBytes = 64 * kMiB;
  int handles[2];
  int ending[2];
  if (pipe(handles) != 0 || pipe(ending) != 0) std::exit(kMisbehaved);
  CUipcMemHandle handle{};
  if (fork() == 0) {
    close(ending[1]);
    enter_primary_context();
    CALL(cuIpcGetMemHandle, &handle, allocate(kBytes));
    _exit(write(handles[1], &handle, sizeof handle) > 0 && read(ending[0], &handle, 1) == 0 ? 0
                                                                                            : 1);
  }
  close(handles[1]);
  if (read(handles[0], &handle, sizeof handle) != sizeof handle) std::exit(kUnavailable);
  enter_primary_context();
  CUdeviceptr address = 0;
  for (int i = 0; i < 2; ++i)
    CALL(cuIpcOpenMemHandle, &address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  CALL(cuIpcCloseMemHandle, address);
  allocate(kMiB);
  return {{"imported", kBytes}, {"plain", kMiB}, {"neighbour", kBytes}};
}

Expected context_destroyed() {
  enter_primary_context();
  allocate(3 * kMiB);
  CUcontext own = nullptr;
  using Create = CUresult (*)(CUcontext*, void*, int, unsigned, CUdevice);
  require_success("cuCtxCreate", reinterpret_cast<Create>(find_function(
                                     "cuCtxCreate", "cuCtxCreate_v3"))(&own, nullptr, 0, 0, 0));
  void* memory = nullptr;
  allocate(5 * kMiB);
  CALL(cuMemAllocHost, &memory, kMiB);
  CALL(cuCtxDestroy, own);
  return {{"plain", 3 * kMiB}};
}

Expected context_released() {
  enter_primary_context();
  allocate(5 * kMiB);
  CALL(cuDevicePrimaryCtxRelease, 0);
  enter_primary_context();
  allocate(3 * kMiB);
  enter_primary_context();
  CALL(cuDevicePrimaryCtxRelease, 0);  // not the last
  return {{"plain", 3 * kMiB}};
}

Expected device_reset() {
  Expected spared = virtual_memory();
  allocate(5 * kMiB);
  CALL(cuDevicePrimaryCtxReset, 0);
  enter_primary_context();
  spared["plain"] = 3 * kMiB;
  allocate(3 * kMiB);
  return spared;
}

std::span<char*> runtimes;

// cuBLAS has a runtime of its own inside, and allocates when its handle is made. It lies beside the
// shared runtime.
Expected cublas() {
  enter_primary_context();
  void* create = dlsym(RTLD_DEFAULT, "cublasCreate_v2");
  for (std::string path : runtimes) {
    const size_t name = path.rfind("libcudart");
    if (create != nullptr || name == std::string::npos) continue;
    path.replace(name, sizeof "libcudart" - 1, "libcublas");
    if (const size_t folder = path.rfind("/cuda_runtime/"); folder != std::string::npos)
      path.replace(folder + 1, sizeof "cuda_runtime" - 1, "cublas");
    if (void* library = dlopen(path.c_str(), RTLD_NOW)) create = dlsym(library, "cublasCreate_v2");
  }
  void* handle = nullptr;
  if (create == nullptr || reinterpret_cast<int (*)(void**)>(create)(&handle) != 0)
    std::exit(unavailable("no usable cuBLAS"));
  return {{"handles", 1}};
}

constexpr std::pair<std::string_view, Expected (*)()> kKinds[] = {
    {"pitched memory", pitched},
    {"arrays", arrays},
    {"managed memory", managed},
    {"pinned memory", pinned},
    {"stream-ordered memory", stream_ordered},
    {"virtual memory", virtual_memory},
    {"graph memory", graph},
    {"imported memory", imported},
    {"a context's end", context_destroyed},
    {"a context's last release", context_released},
    {"a device reset", device_reset},
    {"cublas", cublas},
};

int probe(std::string_view wanted) {
  for (const auto& [name, plant] : kKinds) {
    if (wanted == "list" && plant != cublas) std::puts(name.data());
    if (wanted != name) continue;
    const char* separator = "{";
    for (const auto& [kind, bytes] : plant())
      std::printf("%s\"%s\": %lu", std::exchange(separator, ", "), kind.c_str(), bytes);
    std::puts("}");
    CUdeviceptr address = 0;
    return TRY(cuMemAlloc, &address, size_t{4} << 40) == CUDA_ERROR_OUT_OF_MEMORY ? kRanOutOfMemory
                                                                                  : kMisbehaved;
  }
  return wanted == "list" ? 0 : kMisbehaved;
}

}  // namespace
}  // namespace whyoom::check

int main(int argc, char** argv) {
  if (argc > 2) whyoom::check::route = argv[2];
  if (argc > 3) whyoom::check::runtimes = {argv + 3, argv + argc};
  return argc > 1 ? whyoom::check::probe(argv[1]) : whyoom::check::kMisbehaved;
}
