// Someone else's preloaded library.
#include <dlfcn.h>

#include <cstdio>

extern "C" int cudaMalloc(void** block, size_t bytes) {
  std::printf("interposer saw %zu\n", bytes);
  const auto next = reinterpret_cast<decltype(&cudaMalloc)>(dlsym(RTLD_NEXT, "cudaMalloc"));
  return next(block, bytes);
}
