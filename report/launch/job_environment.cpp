#include "report/launch/job_environment.h"

#include <fmt/format.h>

#include <filesystem>

#include "report/base/error.h"
#include "report/launch/gpus.h"

namespace whyoom::report {
namespace {

namespace fs = std::filesystem;

// Preloaded, because a wheel finds NVIDIA's libraries by RPATH, which outranks LD_LIBRARY_PATH.
constexpr const char* kSimulatorLibraries[] = {
    "libcudart.so.13", "libcudart.so.12",   "libcudart.so.11.0",          "libcudart.so.10.2",
    "libcuda.so.1",    "libnvidia-ml.so.1", "libwhyoom-sim-libraries.so",
};

enum class Side : uint8_t { kFront, kBack };

void add_to_list(const char* variable, const std::string& item, Side side) {
  const char* before = std::getenv(variable);
  std::string list = item;
  if (before != nullptr && *before != '\0') {
    list = side == Side::kFront ? item + ":" + before : before + (":" + item);
  }
  setenv(variable, list.c_str(), 1);
}

void preload(const fs::path& library, Side side) {
  check_preloadable(library);
  const std::string path = library.string();
  // LD_PRELOAD splits at spaces too, and has no quoting.
  const bool has_space = path.find(' ') != std::string::npos;
  if (has_space) add_to_list("LD_LIBRARY_PATH", library.parent_path(), Side::kFront);
  add_to_list("LD_PRELOAD", has_space ? library.filename().string() : path, side);
}

void simulate(const RunOptions& options, const Gpu& gpu, const fs::path& folder) {
  if (!fs::exists(folder)) {
    throw UserError(
        fmt::format("{} is missing: without CUDA's headers, whyoom is built with no simulator",
                    folder.string()));
  }
  for (const char* library : kSimulatorLibraries) preload(folder / library, Side::kBack);
  add_to_list("LD_LIBRARY_PATH", folder, Side::kFront);  // for dlopen("libcudart.so")
  setenv("WHYOOM_SIM_BYTES", std::to_string(gpu.bytes).c_str(), 1);
  if (!gpu.name.empty()) {
    setenv("WHYOOM_SIM_NAME", gpu.name.c_str(), 1);
    setenv("WHYOOM_SIM_CAPABILITY", std::to_string(gpu.capability).c_str(), 1);
    setenv("WHYOOM_SIM_MULTIPROCESSORS", std::to_string(gpu.multiprocessors).c_str(), 1);
    setenv("WHYOOM_SIM_CONTEXT_BYTES", std::to_string(gpu.context).c_str(), 0);
  }
  // JAX would ask NVIDIA's own libraries for their versions, and some answer only on a real driver.
  setenv("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1", 1);
  if (options.devices) setenv("WHYOOM_SIM_DEVICES", std::to_string(*options.devices).c_str(), 1);
  if (!options.allowed.with_variables().writes) setenv("WHYOOM_SIM_THROWAWAY", "1", 1);
  if (options.allowed.with_variables().network) return;
  // Or these would try to connect for minutes before they use what is on the disk.
  setenv("HF_HUB_OFFLINE", "1", 0);
  setenv("WANDB_MODE", "offline", 0);
}

}  // namespace

fs::path library_path() {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/libwhyoom.so";
}

void check_preloadable(const fs::path& library) {
  const std::string path = library.string();
  if (!fs::exists(library)) {
    throw UserError(fmt::format("{} is missing; install or build whyoom again", path));
  }
  if (path.find_first_of(":;") != std::string::npos) {
    throw UserError(
        fmt::format("the loader cannot preload {}: move it to a path with no : or ;", path));
  }
}

void prepare_job_environment(const RunOptions& options) {
  const fs::path library = library_path();
  preload(library, Side::kFront);
  if (options.simulate)
    simulate(options, find_gpu(*options.simulate, "--simulate"),
             library.parent_path() / "whyoom-sim");

  // The job may change its directory before it allocates.
  const char* chosen = std::getenv("WHYOOM_DIR");
  const bool is_chosen = chosen != nullptr && *chosen != '\0';
  std::error_code error;
  const fs::path folder = fs::absolute(is_chosen ? chosen : ".", error);
  if (!error)
    setenv(is_chosen ? "WHYOOM_DIR" : "WHYOOM_RUN_DIR", folder.lexically_normal().c_str(), 1);
}

}  // namespace whyoom::report
