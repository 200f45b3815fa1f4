#include "preload/loaded_objects.h"

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>
#include <mutex>

// The linker defines these at the two ends of this library.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];
// NOLINTEND(bugprone-reserved-identifier)

namespace whyoom {
namespace {

std::mutex listing;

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

LoadedObject describe(const dl_phdr_info& info) {
  LoadedObject object;
  object.bias = info.dlpi_addr;
  object.start = UINTPTR_MAX;
  object.name = info.dlpi_name != nullptr ? info.dlpi_name : "";
  for (const Elf64_Phdr& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
    const uintptr_t start = object.bias + segment.p_vaddr;
    if (segment.p_type == PT_LOAD) {
      object.start = std::min(object.start, start);
      object.end = std::max(object.end, start + segment.p_memsz);
    } else if (segment.p_type == PT_DYNAMIC) {
      object.dynamic = reinterpret_cast<const Elf64_Dyn*>(start);
    } else if (segment.p_type == PT_NOTE && object.build_id.empty()) {
      object.build_id = read_build_id(start, segment.p_memsz);
    }
  }
  return object;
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

uint64_t LoadedObjects::refresh() {
  struct Walk {
    LoadedObjects* self;
    bool changed;
  } walk{this, false};
  const auto visit = [](dl_phdr_info* info, size_t /*size*/, void* data) {
    auto& [self, changed] = *static_cast<Walk*>(data);
    if (!changed) {
      const uint64_t generation = info->dlpi_adds + info->dlpi_subs;
      if (generation == self->generation_) return 1;
      changed = true;
      self->generation_ = generation;
      self->objects_.clear();
    }
    self->objects_.push_back(describe(*info));
    return 0;
  };
  const std::lock_guard lock(listing);
  dl_iterate_phdr(visit, &walk);
  if (walk.changed) {
    std::sort(objects_.begin(), objects_.end(),
              [](const auto& a, const auto& b) { return a.start < b.start; });
  }
  return generation_;
}

LoadedObject* LoadedObjects::at(const void* address) {
  const auto wanted = reinterpret_cast<uintptr_t>(address);
  const auto next = std::partition_point(
      objects_.begin(), objects_.end(), [&](const auto& object) { return object.start <= wanted; });
  return next != objects_.begin() && wanted < next[-1].end ? &next[-1] : nullptr;
}

void LoadedObjects::hold_for_fork() { listing.lock(); }
void LoadedObjects::release_after_fork() { listing.unlock(); }

bool is_ours(const void* address) { return address >= __ehdr_start && address < __etext; }

}  // namespace whyoom
