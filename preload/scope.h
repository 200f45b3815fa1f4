// What a thread is in the middle of: a list of records on its own stack, innermost first.
#pragma once

#include <cstdint>

extern "C" void whyoom_call_in_scope(void (*function)(void*), void* argument);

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

// Runs `body` inside the scope, which is left even if one of the job's exceptions passes through.
template <typename Body>
void run_in(Scope& scope, Body body) {
  scope.outer = innermost_scope;
  innermost_scope = &scope;
  whyoom_call_in_scope([](void* erased) { (*static_cast<Body*>(erased))(); }, &body);
  leave(scope);
}

template <typename Record>
Record* find_scope() {
  for (Scope* scope = innermost_scope; scope != nullptr; scope = scope->outer) {
    if (scope->kind == Record::kKind) return static_cast<Record*>(scope);
  }
  return nullptr;
}

}  // namespace whyoom
