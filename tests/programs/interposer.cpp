// Someone else's preloaded library. With SLOW_INTERPOSER set, it dawdles after each allocation.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

extern "C" int cudaMalloc(void** block, size_t bytes) {
  std::printf("interposer saw %zu\n", bytes);
  const auto next = reinterpret_cast<decltype(&cudaMalloc)>(dlsym(RTLD_NEXT, "cudaMalloc"));
  const int status = next(block, bytes);
  if (std::getenv("SLOW_INTERPOSER") != nullptr) usleep(700'000);
  return status;
}
