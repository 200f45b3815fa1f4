// A libgcc that was built for an old glibc finds each frame's tables with dl_iterate_phdr, whose
// lock another thread may hold while it waits for our GIL. The linker's --wrap sends our private
// copy here, where it is shown the one object that it is looking for.
#include <link.h>

#include <cstddef>
#include <utility>

#include "preload/loader.h"

namespace whyoom {
namespace {

using Visit = int (*)(dl_phdr_info*, size_t, void*);

[[gnu::tls_model("initial-exec")]] constinit thread_local const void* wanted = nullptr;

}  // namespace

const void* real_find_tables(const void* address, void* bases) asm("__real__Unwind_Find_FDE");
const void* find_tables(const void* address, void* bases) asm("__wrap__Unwind_Find_FDE");
int real_visit_objects(Visit visit, void* data) asm("__real_dl_iterate_phdr");
int visit_objects(Visit visit, void* data) asm("__wrap_dl_iterate_phdr");

const void* find_tables(const void* address, void* bases) {
  const void* before = std::exchange(wanted, address);
  const void* tables = real_find_tables(address, bases);
  wanted = before;
  return tables;
}

int visit_objects(Visit visit, void* data) {
  if (wanted == nullptr) return real_visit_objects(visit, data);
  const loader::Mapping mapping = loader::find(wanted);
  if (mapping.map == nullptr) return 0;
  const auto segments = mapping.segments();
  dl_phdr_info object{};
  object.dlpi_addr = mapping.map->l_addr;
  object.dlpi_name = mapping.map->l_name;
  object.dlpi_phdr = segments.data();
  object.dlpi_phnum = segments.size();
  // Given the later fields, libgcc would use a cache that only the loader's lock protects.
  return visit(&object, offsetof(dl_phdr_info, dlpi_adds), data);
}

}  // namespace whyoom
