#include "preload/torch/sharding.h"

#include <algorithm>

#include "preload/torch/context.h"
#include "preload/torch/marks.h"

namespace whyoom::torch {
namespace {

using journal::Id;
using journal::Role;
using python::attribute;
using python::for_each_item;
using python::Object;

struct Rule {
  std::string_view function;
  std::string_view owner;  // its variable that names the layer, or empty to ask its callers
  Role role;
  // Once the variable `after` is set, the buffer is made and what follows is the result.
  Role role_after = Role::kOther;
  std::string_view after{};
};

constexpr Rule kRules[] = {
    // fully_shard
    {"_init_sharded_param", "self", Role::kParameter},
    {"init_all_gather_outputs", "self", Role::kParameter},
    {"alloc_all_gather_outputs", "self", Role::kParameter},
    {"foreach_all_gather_copy_out", "fsdp_param", Role::kParameter},
    {"wait_for_unshard", "fsdp_param", Role::kParameter},
    {"foreach_all_gather", "", Role::kCommunication},
    {"foreach_reduce", "", Role::kCommunication, Role::kGradient, "reduce_scatter_input"},
    {"post_backward", "self", Role::kGradient},
    {"unshard", "self", Role::kParameter},  // in both versions
    // FullyShardedDataParallel
    {"_init_flat_param_and_metadata", "self", Role::kParameter},
    {"shard", "self", Role::kParameter},
    {"init_flat_param_attributes", "self", Role::kParameter},
    {"pre_unshard", "self", Role::kCommunication},
    {"_get_reduce_scatter_tensors", "", Role::kCommunication, Role::kGradient,
     "padded_unsharded_grad"},
    {"_post_backward_hook", "handle", Role::kGradient},
    // ZeRO-3
    {"_partition_param", "param", Role::kParameter},
    {"defragment", "", Role::kParameter},
    {"wait", "param", Role::kParameter},
    {"_all_gather_sequential", "param", Role::kParameter},
    {"all_gather_coalesced", "params", Role::kCommunication},
    {"_allgather_params_coalesced", "param_list", Role::kParameter},
    {"_allgather_params_sequential", "param_list", Role::kParameter},
    {"reduce_scatter_coalesced", "", Role::kCommunication},
    {"__avg_scatter_contiguous_grads", "", Role::kCommunication},
    {"_create_fp32_partitions", "", Role::kOptimizer},
};

class Survey {
 public:
  explicit Survey(Modules& modules) : modules_(modules) {}

  void visit(Object* module) {
    const Id layer = layer_of(module);
    if (python::has_base_named(module, "FullyShardedDataParallel")) {
      flat_parameter(attribute(module, "_handle"), layer);
      for_each_item(attribute(module, "_handles"),
                    [&](Object*, Object* handle) { flat_parameter(handle, layer); });
    } else if (python::class_name(module).starts_with("FSDP")) {
      composable_states(module, layer);
    } else if (python::has_base_named(module, "DeepSpeedEngine")) {
      zero_optimizer(attribute(module, "optimizer"), layer);
    }
    if (!has_deepspeed_) return;
    for_each_item(attribute(module, "_modules"), [&](Object*, Object* child) {
      if (const Id own = layer_of(child); own != 0 && own != layer) parents.emplace(own, layer);
    });
    for_each_item(attribute(module, "_parameters"), [&](Object*, Object* parameter) {
      if (Object* partition = attribute(parameter, "ds_tensor")) {
        owners.emplace(parameter, layer);
        kept.push_back({partition, Role::kParameter, layer});
      }
    });
  }

  Sharding::Owners owners;
  Sharding::Parents parents;
  std::vector<Sharding::Kept> kept;

 private:
  Id layer_of(const Object* module) { return modules_.find(module).value_or(ModuleInfo{}).layer; }

  void keep_each(Object* tensors, Role role, Id layer) {
    for_each_item(tensors, [&](Object*, Object* tensor) { kept.push_back({tensor, role, layer}); });
  }

  // All the parameters of a wrapped module are one tensor.
  void flat_parameter(Object* handle, Id layer) {
    Object* flat = attribute(handle, "flat_param");
    if (flat == nullptr) return;
    owners.emplace(handle, layer);
    for (const char* name : {"_local_shard", "_full_param_padded", "_full_prec_full_param_padded"})
      kept.push_back({attribute(flat, name), Role::kParameter, layer});
    kept.push_back({attribute(flat, "_saved_grad_shard"), Role::kGradient, layer});
  }

  void composable_states(Object* module, Id layer) {
    const python::Owned members(module, "__dict__");
    for_each_item(members.get(), [&](Object* key, Object* states) {
      if (!python::text_or_empty(key).starts_with("__composable_api_state_key")) return;
      for_each_item(states, [&](Object*, Object* state) {
        parameter_group(attribute(state, "_fsdp_param_group"), layer);
        for_each_item(attribute(state, "_fsdp_param_groups"),
                      [&](Object*, Object* group) { parameter_group(group, layer); });
      });
    });
  }

  void parameter_group(Object* group, Id layer) {
    if (group != nullptr) owners.emplace(group, layer);
    for_each_item(attribute(group, "fsdp_params"), [&](Object*, Object* parameter) {
      const Id own = layer_of(attribute(attribute(parameter, "_module_info"), "module"));
      owners.emplace(parameter, own);
      kept.push_back({attribute(parameter, "_sharded_param_data"), Role::kParameter, own});
      keep_each(attribute(parameter, "all_gather_outputs"), Role::kParameter, own);
    });
  }

  // These span all layers.
  void zero_optimizer(Object* optimizer, Id layer) {
    keep_each(attribute(optimizer, "fp16_partitioned_groups_flat"), Role::kParameter, layer);
    keep_each(attribute(optimizer, "fp32_partitioned_groups_flat"), Role::kOptimizer, layer);
    kept.push_back({attribute(optimizer, "grad_partitions_flat_buffer"), Role::kGradient, layer});
    kept.push_back({attribute(optimizer, "ipg_bucket_flat_buffer"), Role::kCommunication, layer});
    for_each_item(attribute(optimizer, "ipg_buckets"), [&](Object*, Object* bucket) {
      kept.push_back({attribute(bucket, "buffer"), Role::kCommunication, layer});
    });
  }

  Modules& modules_;
  const bool has_deepspeed_ = python::module_member("deepspeed", "initialize") != nullptr;
};

}  // namespace

std::vector<Sharding::Kept> Sharding::survey(const std::vector<Object*>& all, Modules& modules) {
  Survey found(modules);
  for (Object* module : all) found.visit(module);
  const std::lock_guard lock(mutex_);
  owners_.swap(found.owners);
  parents_.swap(found.parents);
  return std::move(found.kept);
}

Id Sharding::around_both(Id one, Id other) const {
  constexpr int kDeepest = 64;  // modules may contain one another
  const auto parent = [&](Id layer) {
    const auto found = parents_.find(layer);
    return found != parents_.end() ? found->second : 0;
  };
  for (int up = 0; one != 0 && up < kDeepest; ++up, one = parent(one)) {
    Id around = other;
    for (int step = 0; around != 0 && step < kDeepest; ++step, around = parent(around)) {
      if (around == one) return one;
    }
  }
  return 0;
}

// For a list of parameters, the innermost layer that has them all.
Id Sharding::layer_of(Object* owner) {
  const std::lock_guard lock(mutex_);
  const auto find = [&](const Object* one) {
    const auto found = owners_.find(one);
    return found != owners_.end() ? found->second : 0;
  };
  if (owner == nullptr || !python::is_list(owner)) return find(owner);
  std::optional<Id> common;
  for_each_item(owner, [&](Object*, Object* one) {
    common = around_both(common.value_or(find(one)), find(one));
  });
  return common.value_or(0);
}

void Sharding::refine(std::span<const python::StackFrame> frames, Context& context) {
  bool has_role = false;
  for (auto frame = frames.rbegin(); frame != frames.rend() && frame->mark != kModuleCall;
       ++frame) {
    if (frame->mark != kSharding) continue;
    const Rule* rule = std::ranges::find_if(
        kRules, [&](const Rule& one) { return frame->frame.is_named(one.function); });
    if (rule == std::end(kRules)) continue;
    if (!std::exchange(has_role, true)) {
      const bool is_after = !rule->after.empty() && frame->frame.local(rule->after) != nullptr;
      context.role = is_after ? rule->role_after : rule->role;
      context.is_recorded = false;
      context.unnamed_module = nullptr;
      context.site.layer = 0;
      context.site.layer_missed = false;
    }
    if (rule->owner.empty()) continue;
    context.site.layer = layer_of(frame->frame.local(rule->owner));
    return;
  }
}

}  // namespace whyoom::torch
