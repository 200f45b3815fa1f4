// lookups PLUGIN...: prints what dlsym gives, which must not depend on whether we are preloaded.
#include <dlfcn.h>

#include <cstdio>
#include <cstring>

namespace {

void show(const char* question, void* found) {
  const bool has_error = dlerror() != nullptr;
  Dl_info info{};
  const bool known = found != nullptr && dladdr(found, &info) != 0;
  std::printf("%s: %s+%tx error=%d\n", question, known ? basename(info.dli_fname) : "none",
              static_cast<char*>(found) - static_cast<char*>(info.dli_fbase), has_error);
}

}  // namespace

int main(int argc, char** argv) {
  show("next puts", dlsym(RTLD_NEXT, "puts"));
  show("default puts", dlsym(RTLD_DEFAULT, "puts"));
  show("missing", dlsym(RTLD_DEFAULT, "no_such_function"));
  show("cudaMalloc before CUDA", dlsym(RTLD_DEFAULT, "cudaMalloc"));
  show("cudaMalloc in the program", dlsym(dlopen(nullptr, RTLD_NOW), "cudaMalloc"));
  show("cudaMalloc in libc", dlsym(dlopen("libc.so.6", RTLD_NOW), "cudaMalloc"));
  for (int i = 1; i < argc; ++i) {
    void* plugin = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    if (plugin == nullptr) return 2;
    const auto look_up = reinterpret_cast<decltype(&dlsym)>(dlsym(plugin, "look_up"));
    show("private, from outside", dlsym(RTLD_DEFAULT, "private_function"));
    show("private, from inside", look_up(RTLD_DEFAULT, "private_function"));
    show("next, from inside", look_up(RTLD_NEXT, "cudaGetLastError"));
    show("unhooked, by handle", dlsym(plugin, "cudaGetLastError"));
    std::printf("cudaMalloc inside: %d\n", look_up(RTLD_DEFAULT, "cudaMalloc") != nullptr);
    const auto allocate =
        reinterpret_cast<int (*)(size_t)>(dlsym(plugin, "allocate_and_get_error"));
    std::printf("fits: %d\n", allocate(size_t{1} << 20));
    std::printf("too large: %d\n", allocate(size_t{1} << 40));
  }
  return 0;
}
