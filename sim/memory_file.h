#pragma once

#include <unistd.h>

namespace whyoom::sim {

// memfd_create, which glibc has only since 2.27.
inline int memory_file(const char* name, bool closes_on_exec) {
  constexpr long kMemfdCreate = 319;
  return static_cast<int>(syscall(kMemfdCreate, name, closes_on_exec ? 1 : 0));
}

}  // namespace whyoom::sim
