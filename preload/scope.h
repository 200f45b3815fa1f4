// What a thread is in the middle of: a list of records on its own stack, innermost first.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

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
    kTensorFlowCall
  };
  Kind kind;
  Scope* outer = nullptr;
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local Scope* innermost_scope;

inline void leave(const Scope& scope) { innermost_scope = scope.outer; }

// Calls `function` inside the scope, which is left even if one of the job's exceptions passes
// through.
template <size_t Count>
uint64_t call_in(Scope& scope, void* function, std::array<uint64_t, Count> arguments) {
  static_assert(Count == 8 || Count == 16);
  scope.outer = innermost_scope;
  innermost_scope = &scope;
  const uint64_t result =
      (Count == 8 ? whyoom_call_in_scope_8 : whyoom_call_in_scope_16)(function, arguments.data());
  leave(scope);
  return result;
}

template <typename Record>
Record* find_scope() {
  for (Scope* scope = innermost_scope; scope != nullptr; scope = scope->outer) {
    if (scope->kind == Record::kKind) return static_cast<Record*>(scope);
  }
  return nullptr;
}

}  // namespace whyoom
