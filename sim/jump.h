// Sends a function of a runtime that was linked in statically to the stand-in's.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstring>

namespace whyoom::sim {

constexpr size_t kJumpBytes = 12;

inline void write_jump(uintptr_t from, void* to) {
  constexpr uintptr_t kPage = 4096;
  void* page = reinterpret_cast<void*>(from & ~(kPage - 1));
  const size_t length = (from & (kPage - 1)) + kJumpBytes;
  unsigned char code[kJumpBytes] = {0x48, 0xb8, 0, 0, 0,    0,
                                    0,    0,    0, 0, 0xff, 0xe0};  // mov, jmp rax
  std::memcpy(code + 2, &to, sizeof to);
  if (mprotect(page, length, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return;
  std::memcpy(reinterpret_cast<void*>(from), code, sizeof code);
  mprotect(page, length, PROT_READ | PROT_EXEC);
}

}  // namespace whyoom::sim
