#include "preload/loaded_objects.h"

#include <dlfcn.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>

#include "preload/loader.h"

// The linker defines these at the two ends of this library.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];
// NOLINTEND(bugprone-reserved-identifier)

namespace whyoom {
namespace {

std::string read_build_id(uintptr_t notes, size_t bytes) {
  const auto padded = [](size_t size) { return (size + 3) & ~size_t{3}; };
  for (const uintptr_t end = notes + bytes; notes + sizeof(Elf64_Nhdr) <= end;) {
    const auto* note = reinterpret_cast<const Elf64_Nhdr*>(notes);
    const uintptr_t description = notes + sizeof *note + padded(note->n_namesz);
    notes = description + padded(note->n_descsz);
    if (note->n_type == NT_GNU_BUILD_ID && notes <= end) {
      return {reinterpret_cast<const char*>(description), note->n_descsz};
    }
  }
  return {};
}

std::string find_build_id(const loader::Mapping& mapping) {
  std::string id;
  for (const Elf64_Phdr& segment : mapping.segments()) {
    if (segment.p_type == PT_NOTE && id.empty())
      id = read_build_id(mapping.map->l_addr + segment.p_vaddr, segment.p_memsz);
  }
  return id;
}

// The loader relocates some of these addresses in place and leaves others as in the file.
template <typename T>
const T* dynamic_table(const LoadedObject& object, int64_t tag) {
  for (const Elf64_Dyn* entry = object.dynamic; entry != nullptr && entry->d_tag != DT_NULL;
       ++entry) {
    const uintptr_t address = entry->d_un.d_ptr;
    if (entry->d_tag == tag) {
      return reinterpret_cast<const T*>(address < object.start ? address + object.bias : address);
    }
  }
  return nullptr;
}

template <typename T>
const T* after(const void* from, size_t bytes) {
  return bytes == 0 ? nullptr : reinterpret_cast<const T*>(static_cast<const char*>(from) + bytes);
}

}  // namespace

std::string LoadedObject::absolute_path() const {
  if (name.starts_with('/')) return name;
  // A relative name is from a working directory that the job may have left.
  std::string path = name;
  if (FILE* maps = std::fopen("/proc/self/maps", "re")) {
    char line[PATH_MAX + 128];
    while (std::fgets(line, sizeof line, maps) != nullptr) {
      char* rest = nullptr;
      if (std::strtoull(line, &rest, 16) > start || std::strtoull(rest + 1, &rest, 16) <= start) {
        continue;
      }
      if (const char* file = std::strchr(rest, '/')) path.assign(file, std::strcspn(file, "\n"));
      break;
    }
    std::fclose(maps);
  }
  return path;
}

const char* LoadedObject::symbol_names() const { return dynamic_table<char>(*this, DT_STRTAB); }

const char* LoadedObject::needed_version(std::string_view prefix) const {
  for (const auto* library = dynamic_table<Elf64_Verneed>(*this, DT_VERNEED); library != nullptr;
       library = after<Elf64_Verneed>(library, library->vn_next)) {
    for (const auto* version = after<Elf64_Vernaux>(library, library->vn_aux); version != nullptr;
         version = after<Elf64_Vernaux>(version, version->vna_next)) {
      const char* text = symbol_names() + version->vna_name;
      if (std::string_view(text).starts_with(prefix)) return text;
    }
  }
  return nullptr;
}

// Only the hash table tells how many symbols there are.
std::span<const Elf64_Sym> LoadedObject::exported_symbols() const {
  const auto* symbols = dynamic_table<Elf64_Sym>(*this, DT_SYMTAB);
  if (const auto* plain = dynamic_table<uint32_t>(*this, DT_HASH)) return {symbols, plain[1]};
  const auto* table = dynamic_table<uint32_t>(*this, DT_GNU_HASH);
  if (table == nullptr || table[0] == 0) return {};
  const uint32_t first = table[1];
  const uint32_t* buckets = table + 4 + size_t{2} * table[2];
  const uint32_t* chains = buckets + table[0];
  uint32_t last = *std::max_element(buckets, chains);
  if (last < first) return {};
  while ((chains[last - first] & 1) == 0) ++last;
  return {symbols + first, symbols + last + 1};
}

LoadedObject* LoadedObjects::at(const void* address) {
  const loader::Mapping mapping = loader::find(address);
  const link_map* map = mapping.map;
  if (map == nullptr) return nullptr;
  LoadedObject& object = by_map_[map];
  if (object.serial == 0 || object.bias != map->l_addr || object.dynamic != map->l_ld ||
      object.name != map->l_name) {
    object = {map->l_addr, mapping.start, map->l_name, find_build_id(mapping),
              map->l_ld,   ++last_serial_};
  }
  return &object;
}

LoadedObject* LoadedObjects::named(const char* library) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) {
    dlerror();
    return nullptr;
  }
  link_map* map = nullptr;
  LoadedObject* object = dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? at(map->l_ld) : nullptr;
  dlclose(handle);
  return object;
}

bool is_ours(const void* address) { return address >= __ehdr_start && address < __etext; }

}  // namespace whyoom
