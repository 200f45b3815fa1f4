// What TensorFlow is in the middle of when it allocates.
#pragma once

#include <optional>

#include "preload/scope.h"
#include "preload/tensorflow/library.h"
#include "preload/tensorflow/observer.h"

namespace whyoom::tensorflow {

// A tensor's constructor.
struct TensorScope : Scope {
  static constexpr Kind kKind = Kind::kTensorFlowTensor;
  uint32_t dtype = 0;
  const void* shape = nullptr;
  bool is_optional = false;
};

// A call by which the job runs an eager operator, a function or a session's graph.
struct CallScope : Scope {
  static constexpr Kind kKind = Kind::kTensorFlowCall;
  Observer::Seen seen;
  std::string_view name;  // of the operator or function; empty for a session
  Graph graph = 0;
  uint64_t serial = 0;  // from 1, in the order in which calls begin
};

// Where a running kernel came from.
struct Place {
  Site site;
  uint64_t owner = 0;  // the serial of its call, if that is certain
  Graph graph = 0;     // that the call runs
  bool is_known = false;
};

enum class KernelKind : uint8_t {
  kPlain,
  kAssign,  // gives a variable its second input
  kUpdate,  // changes a variable in place, or copies it first if it is being read
  kApply,   // the same, as an optimizer's step
};

struct KernelScope : Scope {
  static constexpr Kind kKind = Kind::kTensorFlowKernel;
  const void* kernel = nullptr;
  const void* context = nullptr;
  // Most kernels allocate nothing, so these wait for the first that does.
  std::optional<KernelName> name{};
  std::optional<Place> place{};
  size_t allocations = 0;
  std::array<uint64_t, 3> addresses{};  // of the first of them

  void note_allocation(uint64_t address) {
    if (allocations < addresses.size()) addresses[allocations] = address;
    ++allocations;
  }

  const KernelName& named() {
    if (!name) name = name_of(kernel, context);
    return *name;
  }
};

}  // namespace whyoom::tensorflow
