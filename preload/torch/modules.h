// The names of the job's modules. A census writes them with the GIL; any thread reads them without.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "journal/flat_map.h"
#include "journal/format.h"
#include "preload/python/api.h"
#include "preload/short_lock.h"
#include "preload/torch/sharding.h"

namespace whyoom {
class Recorder;
}

namespace whyoom::torch {

struct ModuleInfo {
  // Shows when the module has died, since another may get its address.
  python::Object* weak_reference = nullptr;
  journal::Id layer = 0;
  // In no model and with no tensors, like a loss or an activation made on the spot.
  bool is_loose = false;
  std::optional<uint32_t> instance;  // if it is a model
  bool is_root = false;
  bool is_scripted = false;  // TorchScript runs its layers, out of our sight
  bool was_called_by_another = false;
  uint32_t last_called_in_step = 0;
};

class Modules {
 public:
  std::optional<ModuleInfo> find(const python::Object* module);
  void expect_search(const python::Object* module) { table_.prefetch(key_of(module)); }
  template <typename Change>
  void update(const python::Object* module, Change change) {
    const std::lock_guard lock(mutex_);
    if (ModuleInfo* info = table_.find(key_of(module))) change(*info);
  }

  Sharding& sharding() { return sharding_; }

  // The rest needs the GIL.
  std::vector<python::Object*> alive();

  bool has_unknown_child(python::Object* module);
  // For when there is no time for a census.
  void add_loose(python::Object* module, Recorder& recorder);

  // Names all modules anew. `all` must include each one's children. Returns them in the order of
  // named_modules(), model by model.
  std::vector<python::Object*> rename(const std::vector<python::Object*>& all, Recorder& recorder);

 private:
  class Namer;

  static uint64_t key_of(const python::Object* module) {
    return reinterpret_cast<uintptr_t>(module);
  }

  ShortLock mutex_;
  journal::FlatMap<ModuleInfo> table_;
  Sharding sharding_;
};

// Calls visit(name, child) for each registered child.
template <typename Visit>
void for_each_child(python::Object* module, Visit visit) {
  python::for_each_item(
      python::attribute(module, "_modules"), [&](python::Object* name, python::Object* child) {
        if (name != nullptr && python::is_text(name) && child != python::api()->none) {
          visit(name, child);
        }
      });
}

}  // namespace whyoom::torch
