// Hands TensorFlow and XLA a stand-in when they open one of NVIDIA's libraries, so that they run
// whether or not the real one is installed, and serving engines one for NCCL. Any other dlopen
// passes through unchanged.
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

#include "sim/jump.h"

namespace {

constexpr std::string_view kLibraries[] = {"libcublas.so",   "libcublasLt.so", "libcudnn.so",
                                           "libcufft.so",    "libcurand.so",   "libcusolver.so",
                                           "libcusparse.so", "libnccl.so"};
constexpr std::string_view kCallers[] = {"/libtensorflow_", "/_pywrap_tensorflow_internal",
                                         "/xla_cuda_plugin.so", "/jax_cuda"};

bool is_redirected(std::string_view file, const void* caller) {
  Dl_info from{};
  if (file.starts_with("libnccl.so") && dladdr(caller, &from) != 0 &&
      std::string_view(from.dli_fname).find("/_ctypes.") != std::string_view::npos)
    return true;
  return std::ranges::any_of(kLibraries, [&](auto name) { return file.starts_with(name); }) &&
         dladdr(caller, &from) != 0 && std::ranges::any_of(kCallers, [&](auto name) {
           return std::string_view(from.dli_fname).find(name) != std::string_view::npos;
         });
}

// CuTe's kernels, which FlashInfer makes, call wrappers around a static runtime. Most are one jump,
// to a function that the library also calls directly.
void redirect_cute(void* library) {
  constexpr const char* kWrapped[] = {"DeviceGetAttribute",
                                      "DeviceSynchronize",
                                      "Free",
                                      "FuncSetAttribute",
                                      "GetDeviceProperties",
                                      "GetDevice",
                                      "GetDeviceCount",
                                      "KernelSetAttributeForDevice",
                                      "LaunchKernel",
                                      "LaunchKernelEx",
                                      "LibraryGetKernel",
                                      "LibraryLoadData",
                                      "LibraryUnload",
                                      "SetDevice",
                                      "StreamSynchronize"};
  if (library == nullptr) return;
  int (*const succeed)() = [] { return 0; };
  for (const char* name : {"cuda_dialect_init_library_once", "cuda_dialect_unload_library_once"}) {
    if (void* function = dlsym(library, name))
      whyoom::sim::write_jump(reinterpret_cast<uintptr_t>(function),
                              reinterpret_cast<void*>(succeed));
  }
  for (const std::string name : kWrapped) {
    void* wrapper = dlsym(library, ("_cuda" + name).c_str());
    void* own =
        dlsym(RTLD_DEFAULT, ("cuda" + name + (name == "LaunchKernelEx" ? "C" : "")).c_str());
    if (wrapper == nullptr || own == nullptr) continue;
    constexpr unsigned char kJump = 0xe9;
    const auto* code = static_cast<const unsigned char*>(wrapper);
    int32_t distance = 0;
    std::memcpy(&distance, code + 1, sizeof distance);
    whyoom::sim::write_jump(reinterpret_cast<uintptr_t>(
                                code[0] == kJump ? code + 1 + sizeof distance + distance : code),
                            own);
  }
}

}  // namespace

struct Choice {
  const char* file;
  void* dlopen;
};

// Tells dlopen.S what to open, and where to jump.
extern "C" Choice whyoom_sim_choose_library(const char* file, const void* caller) {
  static void* const next = dlsym(RTLD_NEXT, "dlopen");
  if (file == nullptr) return {file, next};
  // A real runtime, named by its path, would pass the stand-in and find no real driver. Some
  // wheels have a copy with a hash in its name.
  const std::string_view path = file;
  if (const std::string_view name = path.substr(path.rfind('/') + 1);
      name != path && name.starts_with("libcudart")) {
    for (const char* runtime : {"libcudart.so.13", "libcudart.so.12"}) {
      if (name.find(std::strchr(runtime, '.')) != name.npos) return {runtime, next};
    }
  }
  if (path.ends_with("/libcute_dsl_runtime.so"))
    redirect_cute(reinterpret_cast<void* (*)(const char*, int)>(next)(file, RTLD_LAZY));
  if (!is_redirected(file, caller)) return {file, next};
  const bool is_old = std::string_view(file) == "libcudnn.so.8";
  return {is_old ? "libwhyoom-sim-opened-8.so" : "libwhyoom-sim-opened-9.so", next};
}
