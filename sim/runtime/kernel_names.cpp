#include "sim/runtime/kernel_names.h"

#include <pthread.h>

#include <mutex>
#include <optional>
#include <string_view>
#include <unordered_map>

namespace whyoom::sim {
namespace {

// The first that a name contains decides.
constexpr std::pair<std::string_view, KernelKind> kMarks[] = {
    {"NonZeroOp", KernelKind::kCounts},
    {"IsNonzero", KernelKind::kCounts},
    {"DeviceSelectSweep", KernelKind::kCounts},
    {"DeviceReduceByKey", KernelKind::kCounts},
    {"ArgMaxOps", KernelKind::kChooses},
    {"ArgMinOps", KernelKind::kChooses},
    {"gatherTopK", KernelKind::kChooses},
    {"Multinomial", KernelKind::kChooses},
    {"sum_functor", KernelKind::kSums},
    {"MeanOps", KernelKind::kSums},
    {"DeviceReduceSingleTile", KernelKind::kFinishes},
};

Kernel classify(std::string_view name) {
  constexpr std::string_view kFill = "11FillFunctorI";  // then the mangled type of an element
  if (const size_t at = name.find(kFill);
      at != std::string_view::npos && name.find("vectorized_elementwise") < at) {
    const char type = name[at + kFill.size()];
    const int bytes = type == 'f' || type == 'i' ? 4 : type == 'd' || type == 'l' ? 8 : 0;
    if (bytes != 0) return {KernelKind::kFill, static_cast<uint8_t>(bytes)};
  }
  for (const auto& [mark, kind] : kMarks) {
    if (name.find(mark) != std::string_view::npos) return {kind};
  }
  return {};
}

struct Registry {
  struct Row {
    const char* name;
    std::optional<Kernel> kernel;  // few of a framework's kernels are ever launched
  };

  static Registry& get() {
    static auto* registry = [] {  // never destroyed: jobs launch kernels during exit
      pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); },
                     [] { get().mutex.unlock(); });
      return new Registry;
    }();
    return *registry;
  }

  std::mutex mutex;
  std::unordered_map<const void*, Row> rows;
};

}  // namespace

void register_kernel(const void* handle, const char* name) {
  Registry& registry = Registry::get();
  const std::lock_guard lock(registry.mutex);
  registry.rows[handle] = {name, std::nullopt};
}

Kernel kernel_of(const void* handle) {
  Registry& registry = Registry::get();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.rows.find(handle);
  if (found == registry.rows.end()) return {};
  auto& [name, kernel] = found->second;
  if (!kernel) kernel = classify(name);
  return *kernel;
}

}  // namespace whyoom::sim
