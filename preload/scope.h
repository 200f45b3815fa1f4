// What a thread is in the middle of: a list of records on its own stack, innermost first.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

extern "C" uint64_t whyoom_call_in_scope_8(void* function, const uint64_t* arguments);
extern "C" uint64_t whyoom_call_in_scope_16(void* function, const uint64_t* arguments);

namespace whyoom {

struct Scope {
  enum class Kind : uint8_t {
    kCudaCall,
    kShape,
    kStorageResize,
    kAutogradNode,
    kPool,
    kTensorFlowTensor,
    kTensorFlowKernel,
    kTensorFlowCall,
    kCount
  };
  Kind kind;
  Scope* outer = nullptr;
  Scope* outer_of_kind = nullptr;
};

struct Scopes {
  Scope*& innermost_of(Scope::Kind kind) { return by_kind[static_cast<size_t>(kind)]; }

  Scope* innermost = nullptr;
  std::array<Scope*, static_cast<size_t>(Scope::Kind::kCount)> by_kind{};
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local Scopes thread_scopes;

inline void leave(const Scope& scope) {
  thread_scopes.innermost = scope.outer;
  thread_scopes.innermost_of(scope.kind) = scope.outer_of_kind;
}

// Calls `function` inside the scope, which is left even if one of the job's exceptions passes
// through.
template <size_t Count>
uint64_t call_in(Scope& scope, void* function, const std::array<uint64_t, Count>& arguments) {
  static_assert(Count == 8 || Count == 16);
  scope.outer_of_kind = std::exchange(thread_scopes.innermost_of(scope.kind), &scope);
  scope.outer = std::exchange(thread_scopes.innermost, &scope);
  const uint64_t result =
      (Count == 8 ? whyoom_call_in_scope_8 : whyoom_call_in_scope_16)(function, arguments.data());
  leave(scope);
  return result;
}

template <typename Record>
Record* find_scope() {
  return static_cast<Record*>(thread_scopes.innermost_of(Record::kKind));
}

}  // namespace whyoom
