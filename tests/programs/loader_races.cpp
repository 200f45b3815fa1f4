// loader_races PLUGIN: allocates while another thread holds each of the loader's two locks, and
// ends by SIGALRM if that deadlocks. Built with -DPLUGIN, it is the plugin.
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <thread>

extern "C" int cudaMalloc(void** block, size_t bytes);
extern "C" int cudaFree(void* block);

namespace {

void allocate() {
  void* block = nullptr;
  if (cudaMalloc(&block, 4096) != 0 || cudaFree(block) != 0) _exit(3);
}

#ifdef PLUGIN

[[gnu::constructor]] void at_load() {
  for (int i = 0; i < 5; ++i) allocate();
}

}  // namespace

#else

// As in PyTorch's allocator. Starting the watcher must leave the thread its id.
void first_under_a_mutex() {
  std::recursive_mutex mutex;
  const std::lock_guard outer(mutex);
  allocate();
  const std::lock_guard inner(mutex);
}

void beside_constructors(const char* plugin) {
  std::atomic<bool> done = false;
  std::thread loader([&] {
    for (int i = 0; i < 1000; ++i) {
      void* handle = dlopen(plugin, RTLD_NOW);
      if (handle == nullptr) _exit(4);
      dlclose(handle);
    }
    done = true;
  });
  while (!done) allocate();
  loader.join();
}

// As when threadpoolctl's callback waits for the GIL of a thread that allocates.
void beside_a_waiting_callback() {
  static std::atomic<bool> is_inside = false;
  static std::atomic<bool> done = false;
  const auto wait = [](dl_phdr_info* /*object*/, size_t /*size*/, void* /*data*/) {
    for (is_inside = true; !done;) usleep(1000);
    return 1;
  };
  std::thread visitor([&] { dl_iterate_phdr(wait, nullptr); });
  while (!is_inside) usleep(1000);
  allocate();
  done = true;
  visitor.join();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  alarm(60);
  first_under_a_mutex();
  beside_constructors(argv[1]);
  beside_a_waiting_callback();
  void* block = nullptr;
  return cudaMalloc(&block, size_t{1} << 40) != 0 ? 1 : 0;  // @overflow
}

#endif
