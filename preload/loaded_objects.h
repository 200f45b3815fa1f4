// The program and the libraries that are loaded in this process.
#pragma once

#include <link.h>

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "journal/format.h"

namespace whyoom {

struct LoadedObject {
  uintptr_t bias = 0;  // what the loader added to the file's addresses
  uintptr_t start = 0;
  std::string name;  // empty for the program itself
  std::string build_id;
  const Elf64_Dyn* dynamic = nullptr;
  uint32_t serial = 0;     // differs for a library that is later loaded in the same place
  journal::Id binary = 0;  // set once a stack has needed it

  std::string_view file_name() const { return std::string_view(name).substr(name.rfind('/') + 1); }
  std::string absolute_path() const;

  // The symbol version that it imports from a library, by the start of that version's name.
  const char* needed_version(std::string_view prefix) const;

  std::span<const Elf64_Sym> exported_symbols() const;
  const char* symbol_names() const;
};

// One thread's notes on them. It never uses dl_iterate_phdr, whose lock another thread may hold
// while it waits for the GIL, as threadpoolctl's callback does.
class LoadedObjects {
 public:
  // Both give null if there is none. Call them with no lock held: see loader::find.
  LoadedObject* at(const void* address);
  LoadedObject* named(const char* library);

 private:
  std::unordered_map<const link_map*, LoadedObject> by_map_;
  uint32_t last_serial_ = 0;
};

// Whether the address is in this library.
bool is_ours(const void* address);

}  // namespace whyoom
