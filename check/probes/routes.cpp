// route-probe ROUTE [RUNTIME...]: allocates by one route to the driver.
// route-probe list | describe: the routes, and the GPU.
#include <cuda.h>
#include <dlfcn.h>

#include <filesystem>
#include <span>
#include <string_view>

#include "check/probes/plant.h"

namespace whyoom::check {
namespace {

void* driver = nullptr;
void* runtime = nullptr;

template <typename... Arguments>
int call(void* function, Arguments... arguments) {
  return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : -1;
}

Allocator allocator_of(void* allocate, void* release) {
  return {reinterpret_cast<decltype(Allocator::allocate)>(allocate),
          reinterpret_cast<decltype(Allocator::release)>(release)};
}

Allocator linked(const char* name) {
  const auto path =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("linked-calls.so");
  void* calls = dlopen(path.c_str(), RTLD_LAZY);
  return calls != nullptr ? *static_cast<const Allocator*>(dlsym(calls, name)) : Allocator{};
}

// `rest` is what the lookup function takes after the name and the result.
template <typename... Rest>
void* ask(void* look_up, const char* name, Rest... rest) {
  void* function = nullptr;
  return call(look_up, name, &function, rest...) == 0 ? function : nullptr;
}

template <typename... Rest>
Allocator ask_for_allocator(void* look_up, Rest... rest) {
  return allocator_of(ask(look_up, "cuMemAlloc", rest...), ask(look_up, "cuMemFree", rest...));
}

struct Route {
  std::string_view name;
  bool needs_runtime;
  Allocator (*find)();
};

constexpr uint64_t kNoFlags = 0;
constexpr Route kRoutes[] = {
    {"cuMemAlloc, linked", false, [] { return linked("kLinkedDriver"); }},
    {"cuMemAlloc, dlsym", false,
     [] { return allocator_of(dlsym(driver, "cuMemAlloc_v2"), dlsym(driver, "cuMemFree_v2")); }},
    {"cuGetProcAddress", false,
     [] { return ask_for_allocator(dlsym(driver, "cuGetProcAddress"), 11030, kNoFlags); }},
    {"cuGetProcAddress_v2, asked for itself", false,
     [] {
       void* second =
           ask(dlsym(driver, "cuGetProcAddress_v2"), "cuGetProcAddress", 12000, kNoFlags, nullptr);
       return ask_for_allocator(second, 3020, kNoFlags, nullptr);
     }},
    {"cudaMalloc, linked", true, [] { return linked("kLinkedRuntime"); }},
    {"cudaMalloc, dlsym", true,
     [] { return allocator_of(dlsym(runtime, "cudaMalloc"), dlsym(runtime, "cudaFree")); }},
    {"cudaGetDriverEntryPoint", true,
     [] {
       return ask_for_allocator(dlsym(runtime, "cudaGetDriverEntryPoint"), kNoFlags, nullptr);
     }},
    {"cudaGetDriverEntryPointByVersion", true,
     [] {
       return ask_for_allocator(dlsym(runtime, "cudaGetDriverEntryPointByVersion"), 12000, kNoFlags,
                                nullptr);
     }},
};

// Returns the card's capacity, or zero.
uint64_t open_driver() {
  driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
  CUcontext context = nullptr;
  size_t free = 0;
  size_t capacity = 0;
  const bool works = driver != nullptr && call(dlsym(driver, "cuInit"), 0) == 0 &&
                     call(dlsym(driver, "cuDevicePrimaryCtxRetain"), &context, 0) == 0 &&
                     call(dlsym(driver, "cuCtxSetCurrent"), context) == 0 &&
                     call(dlsym(driver, "cuMemGetInfo_v2"), &free, &capacity) == 0;
  return works ? capacity : 0;
}

// The first that is not too new for the driver.
bool open_runtime(std::span<char*> candidates) {
  for (const char* path : candidates) {
    runtime = dlopen(path, RTLD_NOW);
    if (runtime != nullptr && call(dlsym(runtime, "cudaSetDevice"), 0) == 0) {
      return dlopen(path, RTLD_NOW | RTLD_GLOBAL) != nullptr;
    }
  }
  return false;
}

int describe(uint64_t capacity) {
  char name[128] = {};
  int version = 0;
  call(dlsym(driver, "cuDeviceGetName"), name, static_cast<int>(sizeof name), 0);
  call(dlsym(driver, "cuDriverGetVersion"), &version);
  std::printf("%s, %lu MiB, driver for CUDA %d.%d", name, capacity >> 20, version / 1000,
              version % 1000 / 10);
  return 0;
}

int probe(std::string_view wanted, std::span<char*> runtimes) {
  if (wanted == "list") {
    for (const Route& route : kRoutes) std::puts(route.name.data());
    return 0;
  }
  const uint64_t capacity = open_driver();
  if (capacity == 0) {
    return unavailable(driver == nullptr ? "libcuda.so.1 was not found"
                                         : "the driver has no usable GPU");
  }
  if (wanted == "describe") return describe(capacity);
  for (const Route& route : kRoutes) {
    if (route.name != wanted) continue;
    if (route.needs_runtime && !open_runtime(runtimes)) return unavailable("no usable libcudart");
    const Allocator allocator = route.find();
    if (allocator.allocate == nullptr) return unavailable("not in this version of CUDA");
    return plant_and_overflow(allocator, capacity);
  }
  return kMisbehaved;
}

}  // namespace
}  // namespace whyoom::check

int main(int argc, char** argv) {
  if (argc < 2) return whyoom::check::kMisbehaved;
  return whyoom::check::probe(argv[1], {argv + 2, argv + argc});
}
