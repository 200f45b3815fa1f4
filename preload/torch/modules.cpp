#include "preload/torch/modules.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "preload/recorder.h"

namespace whyoom::torch {
namespace {

using python::Object;
using Table = std::unordered_map<const Object*, ModuleInfo>;

// What wrappers insert into a name, and the user does not think of as part of it.
struct Wrapper {
  std::string_view base_class;  // empty for any
  std::string_view child;
};
constexpr Wrapper kWrappers[] = {
    {"DistributedDataParallel", "module"}, {"DataParallel", "module"},
    {"DeepSpeedEngine", "module"},         {"", "_orig_mod"},
    {"", "_checkpoint_wrapped_module"},    {"", "_fsdp_wrapped_module"},
};

bool is_wrapped(const Object* parent, std::string_view child) {
  return std::any_of(std::begin(kWrappers), std::end(kWrappers), [&](const Wrapper& wrapper) {
    return child == wrapper.child &&
           (wrapper.base_class.empty() || python::has_base_named(parent, wrapper.base_class));
  });
}

bool has_tensors(Object* module) {
  bool found = false;
  for (const char* kind : {"_parameters", "_buffers"}) {
    python::for_each_item(python::attribute(module, kind), [&](Object* /*name*/, Object* tensor) {
      found = found || tensor != python::api()->none;
    });
  }
  return found;
}

bool is_scripted(const Object* module) { return python::has_base_named(module, "ScriptModule"); }

bool is_alive(const Object* module, const ModuleInfo& info) {
  return read_at<Object*>(info.weak_reference, python::kReferent) == module;
}

// fully_shard gives a module a new class, named after its own.
std::string_view model_name(const Object* model) {
  const std::string_view name = python::class_name(model);
  const bool is_renamed = name.starts_with("FSDP") && python::has_base_named(model, "FSDPModule");
  return name.substr(is_renamed ? 4 : 0);
}

journal::Id intern_layer(Recorder& recorder, const Object* model, uint32_t instance,
                         std::string_view name) {
  const Recorder::Locked journal = recorder.journal();
  const journal::Id model_id =
      journal->intern(journal::Model{journal->text(model_name(model)), instance});
  return journal->intern(journal::Layer{model_id, journal->text(name)});
}

}  // namespace

// Fills in a table that already has a row for every module.
class Modules::Namer {
 public:
  Namer(const std::vector<Object*>& all, Table& table, Recorder& recorder)
      : table_(table), recorder_(recorder) {
    for (Object* module : all) {
      for_each_child(module, [&](Object* name, Object* child) {
        if (!table_.contains(child)) return;
        children_[module].push_back({python::utf8(name), child});
        has_parent_.insert(child);
      });
      if (const auto instance = table_[module].instance) {
        taken_.emplace(model_name(module), *instance);
      }
    }
  }

  std::vector<Object*> name(const std::vector<Object*>& all) {
    // Where trees share modules, as a slice of a Sequential does, the larger is the model.
    std::vector<std::pair<size_t, Object*>> roots;
    for (Object* module : all) {
      if (!has_parent_.contains(module)) roots.emplace_back(tree_size(module), module);
    }
    std::stable_sort(roots.begin(), roots.end(),
                     [](const auto& a, const auto& b) { return a.first > b.first; });
    for (const auto& root : roots) name_model(root.second);
    for (Object* module : all) name_model(module);  // any that is its own ancestor
    return order_;
  }

 private:
  struct Child {
    std::string name;
    Object* module;
  };

  size_t tree_size(Object* root) {
    std::unordered_set<Object*> seen{root};
    for (std::vector<Object*> waiting{root}; !waiting.empty();) {
      const Object* module = waiting.back();
      waiting.pop_back();
      for (const Child& child : children_[module]) {
        if (seen.insert(child.module).second) waiting.push_back(child.module);
      }
    }
    return seen.size();
  }

  Object* unwrapped(Object* module) {
    for (size_t depth = 0; depth < std::size(kWrappers); ++depth) {
      for (const Child& child : children_[module]) {
        if (!is_wrapped(module, child.name)) continue;
        module = child.module;
        break;
      }
    }
    return module;
  }

  // Depth first, and under the first name that reaches it, as named_modules() has it.
  std::vector<Child> claim_tree(Object* root) {
    std::vector<Child> claimed;
    for (std::vector<Child> waiting{{"", root}}; !waiting.empty();) {
      const Child next = std::move(waiting.back());
      waiting.pop_back();
      if (!named_.insert(next.module).second) continue;
      const std::vector<Child>& children = children_[next.module];
      for (auto child = children.rbegin(); child != children.rend(); ++child) {
        const char* dot = next.name.empty() ? "" : ".";
        waiting.push_back(
            {is_wrapped(next.module, child->name) ? next.name : next.name + dot + child->name,
             child->module});
      }
      claimed.push_back(next);
    }
    return claimed;
  }

  uint32_t instance_of(Object* model) {
    if (python::attribute(model, "_is_replica") != nullptr) return 0;  // DataParallel's copies
    std::optional<uint32_t>& instance = table_[model].instance;
    for (uint32_t candidate = 0; !instance; ++candidate) {
      if (taken_.emplace(model_name(model), candidate).second) instance = candidate;
    }
    return *instance;
  }

  void name_model(Object* root) {
    if (named_.contains(root)) return;
    Object* model = unwrapped(root);
    const bool wraps_a_part = named_.contains(model);
    const std::vector<Child> tree = claim_tree(root);
    const bool loose = tree.size() == 1 && !has_tensors(root) && !is_scripted(root);
    const uint32_t instance = loose || wraps_a_part ? 0 : instance_of(model);
    for (const auto& [name, module] : tree) {
      ModuleInfo& info = table_[module];
      info.layer =
          wraps_a_part ? table_[model].layer : intern_layer(recorder_, model, instance, name);
      info.is_loose = loose && !wraps_a_part;
      info.is_root = module == root;
      info.is_scripted = is_scripted(module);
      if (module != model) info.instance.reset();
      order_.push_back(module);
    }
  }

  Table& table_;
  Recorder& recorder_;
  std::unordered_map<const Object*, std::vector<Child>> children_;
  std::unordered_set<const Object*> has_parent_;
  std::unordered_set<const Object*> named_;
  std::set<std::pair<std::string_view, uint32_t>> taken_;
  std::vector<Object*> order_;
};

std::optional<ModuleInfo> Modules::find(const Object* module) {
  const std::lock_guard lock(mutex_);
  const ModuleInfo* info = table_.find(key_of(module));
  if (info == nullptr || !is_alive(module, *info)) [[unlikely]]
    return std::nullopt;
  return *info;
}

std::vector<Object*> Modules::alive() {
  std::vector<Object*> modules;
  const std::lock_guard lock(mutex_);
  table_.for_each([&](uint64_t key, const ModuleInfo& info) {
    auto* module = reinterpret_cast<Object*>(key);
    if (is_alive(module, info)) modules.push_back(module);
  });
  return modules;
}

bool Modules::has_unknown_child(Object* module) {
  bool has_new_child = false;
  for_each_child(module, [&](Object* /*name*/, Object* child) {
    has_new_child = has_new_child || !find(child);
  });
  return has_new_child;
}

void Modules::add_loose(Object* module, Recorder& recorder) {
  ModuleInfo info;
  info.weak_reference = python::api()->PyWeakref_NewRef(module, nullptr);
  if (info.weak_reference == nullptr) return;
  info.layer = intern_layer(recorder, module, 0, "");
  info.is_loose = true;
  Object* unused = info.weak_reference;
  {
    const std::lock_guard lock(mutex_);
    if (ModuleInfo* dead = table_.find(key_of(module))) {
      unused = std::exchange(*dead, info).weak_reference;
    } else if (table_.put(key_of(module), info)) {
      unused = nullptr;
    }
  }
  python::api()->Py_DecRef(unused);
}

std::vector<Object*> Modules::rename(const std::vector<Object*>& all, Recorder& recorder) {
  // Making a reference can start a garbage collection, and so run any code. It all comes first.
  Table fresh;
  std::vector<Object*> usable;
  for (Object* module : all) {
    ModuleInfo info = find(module).value_or(ModuleInfo{});
    info.weak_reference = python::api()->PyWeakref_NewRef(module, nullptr);
    if (info.weak_reference == nullptr) {
      python::api()->PyErr_Clear();
      continue;
    }
    fresh[module] = info;
    usable.push_back(module);
  }
  std::vector<Object*> order = Namer(usable, fresh, recorder).name(usable);
  journal::FlatMap<ModuleInfo> other;
  for (const auto& [module, info] : fresh) {
    if (!other.put(key_of(module), info)) python::api()->Py_DecRef(info.weak_reference);
  }
  {
    const std::lock_guard lock(mutex_);
    table_.swap(other);
  }
  other.for_each([](uint64_t /*key*/, const ModuleInfo& old) {
    python::api()->Py_DecRef(old.weak_reference);
  });
  return order;
}

}  // namespace whyoom::torch
