#include "preload/tensorflow/variables.h"

namespace whyoom::tensorflow {

KernelKind kind_of_kernel(std::string_view type) {
  if (type == "Assign" || type == "AssignVariableOp") return KernelKind::kAssign;
  if (type == "AssignAddVariableOp" || type == "AssignSubVariableOp" ||
      type.starts_with("ResourceScatter"))
    return KernelKind::kUpdate;
  for (const std::string_view prefix :
       {"Apply", "SparseApply", "ResourceApply", "ResourceSparseApply"}) {
    if (type.starts_with(prefix)) return KernelKind::kApply;
  }
  return KernelKind::kPlain;
}

void Variables::add(uint64_t handle, const Site& site) {
  const std::lock_guard lock(mutex_);
  if (site.makes_variable() || by_handle_.find(handle) != nullptr) by_handle_.put(handle, site);
}

std::optional<Site> Variables::find(uint64_t handle) {
  const std::lock_guard lock(mutex_);
  const Site* site = by_handle_.find(handle);
  return site != nullptr && site->makes_variable() ? std::optional(*site) : std::nullopt;
}

}  // namespace whyoom::tensorflow
