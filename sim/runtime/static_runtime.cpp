#include "sim/runtime/static_runtime.h"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <fstream>
#include <string_view>
#include <vector>

#include "sim/jump.h"
#include "sim/runtime/driver_link.h"

namespace whyoom::sim {
namespace {

template <typename T>
std::vector<T> read_array(std::ifstream& file, size_t offset, size_t bytes) {
  std::vector<T> items(bytes / sizeof(T));
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(items.data()),
            static_cast<std::streamsize>(items.size() * sizeof(T)));
  return items;
}

void redirect_local_functions(const link_map& library) {
  void* runtime = dlopen(runtime_name(), RTLD_LAZY | RTLD_NOLOAD);
  if (runtime == nullptr) return;
  std::ifstream file(library.l_name, std::ios::binary);
  const Elf64_Ehdr header = read_array<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr))[0];
  const auto sections =
      read_array<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != SHT_SYMTAB) continue;
    const Elf64_Shdr& strings = sections[table.sh_link];
    const auto names = read_array<char>(file, strings.sh_offset, strings.sh_size);
    for (const Elf64_Sym& symbol : read_array<Elf64_Sym>(file, table.sh_offset, table.sh_size)) {
      const char* name = &names[symbol.st_name];
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_size < kJumpBytes ||
          !std::string_view(name).starts_with("cuda")) {
        continue;
      }
      if (void* target = dlvsym(runtime, name, runtime_name())) {
        write_jump(library.l_addr + symbol.st_value, target);
      }
    }
  }
}

// Not dlopen: it would run the library's constructors ahead of their turn.
const link_map* find_loaded(std::string_view name) {
  for (const link_map* library = _r_debug.r_map; library != nullptr; library = library->l_next) {
    if (std::string_view(library->l_name).ends_with(name)) return library;
  }
  return nullptr;
}

}  // namespace

void redirect_static_runtime() {
  static std::atomic<bool> done = false;
  if (done || runtime_version() >= 12000) return;
  for (const char* name : {"libc10_cuda.so", "libtorch_python.so"}) {
    if (const link_map* library = find_loaded(name)) {
      done = true;
      redirect_local_functions(*library);
    }
  }
}

}  // namespace whyoom::sim
