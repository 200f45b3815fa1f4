// Asks the dynamic loader which object holds an address.
#pragma once

#include <link.h>

#include <cstdint>
#include <span>

namespace whyoom::loader {

struct Mapping {
  const link_map* map = nullptr;  // null if no object holds the address
  uintptr_t start = 0;            // of its ELF header

  // Empty if the object does not map them.
  std::span<const Elf64_Phdr> segments() const;
};

// Before glibc 2.35 this may wait for the loader's lock, which dlopen holds while constructors call
// our hooks. So the caller must hold no lock of ours, unless the address is in this library.
Mapping find(const void* address);

// Around every dlclose.
void unloading_begins();
void unloading_ends();

}  // namespace whyoom::loader
