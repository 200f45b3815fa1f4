// The program and the libraries that are loaded in this process.
#pragma once

#include <link.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "journal/format.h"

namespace whyoom {

struct LoadedObject {
  uintptr_t bias = 0;  // what the loader added to the file's addresses
  uintptr_t start = 0;
  uintptr_t end = 0;
  std::string name;  // empty for the program itself
  std::string build_id;
  const Elf64_Dyn* dynamic = nullptr;
  journal::Id binary = 0;  // set once a stack has needed it

  std::string_view file_name() const { return std::string_view(name).substr(name.rfind('/') + 1); }
  std::string absolute_path() const;

  // The symbol version that it imports from a library, by the start of that version's name.
  const char* needed_version(std::string_view prefix) const;

  std::span<const Elf64_Sym> exported_symbols() const;
  const char* symbol_names() const;
};

// One thread's copy of the loader's list, so that looking up an address takes no lock.
class LoadedObjects {
 public:
  // Returns a number that changes whenever a library is loaded or unloaded.
  uint64_t refresh();

  LoadedObject* at(const void* address);
  const std::vector<LoadedObject>& all() const { return objects_; }

  // Called around fork. glibc does not release its list's lock in a child, so no thread of ours may
  // hold it then.
  static void hold_for_fork();
  static void release_after_fork();

 private:
  std::vector<LoadedObject> objects_;  // by address
  uint64_t generation_ = 0;
};

// Whether the address is in this library.
bool is_ours(const void* address);

}  // namespace whyoom
