#include "preload/loader.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "preload/loaded_objects.h"

namespace whyoom::loader {

// glibc's struct dl_find_object, which older headers lack.
struct FoundObject {
  uint64_t flags;
  uintptr_t map_start;
  uintptr_t map_end;
  const link_map* map;
  uint64_t rest[8];
};

// Takes no lock. Weak, so that a library built on an old glibc still uses it on a new one.
[[gnu::weak, gnu::visibility("default")]] int find_object(
    const void* address, FoundObject* found) asm("_dl_find_object");

namespace {

// The low half counts the calls of dlclose that are under way, and the high half those that ended.
std::atomic<uint64_t> unloads = 0;

// dladdr1 searches an object's whole symbol table, which is too slow for every frame and hook.
struct Answers {
  struct Answer {
    Mapping mapping;
    uintptr_t end = 0;
  };
  std::array<Answer, 32> recent{};
  size_t count = 0;
  uint64_t unloads = 0;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Answers answers;

bool is_program(const link_map* map) { return map->l_name[0] == '\0' && map->l_prev == nullptr; }

// A preloaded library comes before all that can be unloaded, so this walk needs no lock.
Mapping own_mapping() {
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    if (map->l_ld == _DYNAMIC) return {map, map->l_addr};
  }
  return {};
}

Mapping find_slowly(const void* address) {
  Dl_info found;
  link_map* map = nullptr;
  if (dladdr1(address, &found, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) == 0) return {};
  return {map, reinterpret_cast<uintptr_t>(found.dli_fbase)};
}

Mapping find_on_old_glibc(const void* address) {
  if (const Mapping own = is_ours(address) ? own_mapping() : Mapping{}; own.map != nullptr)
    return own;
  const uint64_t now = unloads.load(std::memory_order_acquire);
  if (static_cast<uint32_t>(now) != 0) return find_slowly(address);
  if (answers.unloads != now) answers = {.unloads = now};

  const auto at = reinterpret_cast<uintptr_t>(address);
  for (const auto& [mapping, end] : answers.recent) {
    if (at >= mapping.start && at < end) return mapping;
  }
  const Mapping mapping = find_slowly(address);
  if (mapping.map == nullptr) return {};
  uintptr_t end = 0;
  for (const Elf64_Phdr& segment : mapping.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    const uintptr_t start = mapping.map->l_addr + segment.p_vaddr;
    // Libraries may lie between the segments of a program, which the kernel maps one by one.
    if (is_program(mapping.map) && end != 0 && start > end + segment.p_align) break;
    end = std::max(end, start + segment.p_memsz);
  }
  answers.recent[answers.count++ % answers.recent.size()] = {mapping, end};
  return mapping;
}

}  // namespace

std::span<const Elf64_Phdr> Mapping::segments() const {
  if (is_program(map))
    return {reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM)};
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(start);
  if (std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return {};
  constexpr size_t kPage = 4096;
  if (header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > kPage) return {};
  return {reinterpret_cast<const Elf64_Phdr*>(start + header->e_phoff), header->e_phnum};
}

Mapping find(const void* address) {
  if (find_object == nullptr) return find_on_old_glibc(address);
  FoundObject found;
  if (find_object(address, &found) != 0) return {};
  Mapping mapping{found.map, found.map_start};
  if (!is_program(found.map)) return mapping;
  // For a program whose segments lie apart, that is only the start of one of them.
  const auto segments = mapping.segments();
  const auto first = std::ranges::find(segments, uint32_t{PT_LOAD}, &Elf64_Phdr::p_type);
  if (first != segments.end()) mapping.start = found.map->l_addr + first->p_vaddr;
  return mapping;
}

void unloading_begins() { unloads += 1; }

void unloading_ends() { unloads += (uint64_t{1} << 32) - 1; }

}  // namespace whyoom::loader
