// A variable takes over the tensor that it is given, which some other operator made. So a tensor
// becomes a parameter, or an optimizer's state, only when it is assigned.
#pragma once

#include "preload/tensorflow/recent_map.h"
#include "preload/tensorflow/scopes.h"

namespace whyoom::tensorflow {

KernelKind kind_of_kernel(std::string_view type);

// Where each variable was made, by the address of its handle's data.
class Variables {
 public:
  // For every new handle, since it may have an old one's address.
  void add(uint64_t handle, const Site& site);
  std::optional<Site> find(uint64_t handle);

 private:
  std::mutex mutex_;
  RecentMap<Site, 32 << 10> by_handle_;
};

}  // namespace whyoom::tensorflow
