// Each kind of memory through the linked runtime. It is also built for per-thread streams.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

namespace {

constexpr size_t kMiB = 1 << 20;

int overflow() {
  void* block = nullptr;
  return cudaMalloc(&block, size_t{1} << 40) == cudaErrorMemoryAllocation ? 1 : 0;
}

void plant() {
  void* block = nullptr;
  size_t pitch = 0;
  cudaPitchedPtr volume{};
  cudaArray_t array = nullptr;
  const cudaChannelFormatDesc pair_of_floats{32, 32, 0, 0, cudaChannelFormatKindFloat};
  static char own[4096];
  cudaMalloc(&block, kMiB);
  cudaMallocPitch(&block, &pitch, 1000, 10);
  cudaMalloc3D(&volume, {500, 10, 3});
  cudaMallocArray(&array, &pair_of_floats, 100, 50);
  cudaMallocManaged(&block, 2 * kMiB);  // @managed
  cudaMallocHost(&block, 3 * kMiB);
  cudaHostAlloc(&block, 9 * kMiB, 0);
  cudaFreeHost(block);
  cudaHostRegister(own, sizeof own, 0);
  cudaMallocAsync(&block, 5 * kMiB, nullptr);
  cudaMallocAsync(&block, 6 * kMiB, nullptr);
  cudaFreeAsync(block, nullptr);
}

// Virtual memory in the host, as NCCL takes, and two kinds of import.
int others() {
  cudaSetDevice(0);
  CUmemAllocationProp properties{};
  CUmemGenericAllocationHandle handle = 0;
  properties.location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
  cuMemCreate(&handle, 4 * kMiB, &properties, 0);
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  cuMemCreate(&handle, 2 * kMiB, &properties, 0);
  int file = -1;
  CUdeviceptr address = 0;
  cuMemExportToShareableHandle(&file, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  cuMemImportFromShareableHandle(&handle, reinterpret_cast<void*>(intptr_t{file}),
                                 CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  cuMemAddressReserve(&address, 2 * kMiB, 0, 0, 0);
  cuMemMap(address, 2 * kMiB, 0, handle, 0);
  CUexternalMemory external = nullptr;
  CUDA_EXTERNAL_MEMORY_BUFFER_DESC buffer{};
  buffer.size = 16 * kMiB;
  cuImportExternalMemory(&external, nullptr);
  cuExternalMemoryGetMappedBuffer(&address, external, &buffer);
  return overflow();
}

int hold(size_t mebibytes) {
  void* block = nullptr;
  cudaMalloc(&block, mebibytes * kMiB);
  std::puts("holding");
  std::fflush(stdout);
  return std::getchar() == EOF ? 0 : 1;
}

// Makes a handle of each library, with this much taken before.
int libraries(size_t mebibytes) {
  void* block = nullptr;
  cudaMalloc(&block, mebibytes * kMiB);
  void* stand_in = dlopen("libwhyoom-sim-opened-9.so", RTLD_NOW);
  for (const char* name : {"cublasCreate_v2", "cudnnCreate", "ncclCommInitRank"}) {
    if (reinterpret_cast<int (*)(void**)>(dlsym(stand_in, name))(&block) != 0) return 1;  // @handle
  }
  return overflow();
}

int fault(size_t mebibytes) {
  void* block = nullptr;
  cudaMalloc(&block, mebibytes * kMiB);
  cudaDeviceSynchronize();
  cudaStreamSynchronize(nullptr);  // @fault
  if (cudaDeviceSynchronize() != cudaSuccess) std::abort();
  return 0;
}

// Takes CUPTI after whyoom has, as a profiler would, and counts the callbacks that it then gets.
int profiler() {
  plant();
  static int callbacks = 0;
  const auto count = [](void* /*data*/, int /*domain*/, unsigned /*id*/, const void* /*call*/) {
    ++callbacks;
  };
  void* subscriber = nullptr;
  using Subscribe = int (*)(void**, void (*)(void*, int, unsigned, const void*), void*);
  const int status = reinterpret_cast<Subscribe>(dlsym(RTLD_DEFAULT, "cuptiSubscribe"))(
      &subscriber, count, nullptr);
  reinterpret_cast<int (*)(unsigned, void*, int)>(dlsym(RTLD_DEFAULT, "cuptiEnableDomain"))(
      1, subscriber, 1);
  void* block = nullptr;
  cudaMalloc(&block, 7 * kMiB);
  std::printf("status %d, callbacks %d\n", status, callbacks);
  return overflow();
}

}  // namespace

int main(int argc, char** argv) {
  static const size_t number = argc > 2 ? std::atoi(argv[2]) : 0;
  const std::map<std::string, int (*)()> scenarios = {
      {"all", [] { return plant(), overflow(); }},
      {"reset", [] { return plant(), cudaDeviceReset(), overflow(); }},
      {"others", others},
      {"hold", [] { return hold(number); }},
      {"libraries", [] { return libraries(number); }},
      {"context", [] { return cudaSetDevice(0) != cudaSuccess ? 1 : 0; }},
      {"too-much-pinned",
       [] {
         void* block = nullptr;
         return plant(), cudaMallocHost(&block, size_t{1} << 40) != cudaSuccess ? 1 : 0;
       }},
      {"fault", [] { return fault(number); }},
      {"profiler", profiler},
  };
  const auto scenario = argc > 1 ? scenarios.find(argv[1]) : scenarios.end();
  return scenario != scenarios.end() ? scenario->second() : 2;
}
