// FSDP and DeepSpeed's ZeRO-3 gather one layer's weights while another layer runs. So the module
// in progress says nothing about such an allocation, and the sharding code's own variables do.
#pragma once

#include <mutex>
#include <unordered_map>

#include "preload/python/stack.h"

namespace whyoom::torch {

struct Context;
class Modules;

class Sharding {
 public:
  // A tensor that the sharding code keeps outside the modules' own parameters.
  struct Kept {
    python::Object* tensor;
    journal::Role role;
    journal::Id layer;
  };

  // Part of a census. `all` is in the order of named_modules().
  std::vector<Kept> survey(const std::vector<python::Object*>& all, Modules& modules);

  // Corrects the role and the layer, if it is the sharding code that allocates.
  void refine(std::span<const python::StackFrame> frames, Context& context);

  // Only addresses, never followed: a weak reference would stop PyTorch from swapping a tensor.
  using Parents = std::unordered_map<journal::Id, journal::Id>;
  using Owners = std::unordered_map<const python::Object*, journal::Id>;

 private:
  journal::Id around_both(journal::Id one, journal::Id other) const;
  journal::Id layer_of(python::Object* owner);

  std::mutex mutex_;
  Owners owners_;
  Parents parents_;
};

}  // namespace whyoom::torch
