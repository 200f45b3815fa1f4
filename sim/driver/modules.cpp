// Loaded code. Only its variables matter: XLA keeps its constants there, and copies into them.
#include "sim/driver/modules.h"

#include <cuda.h>
#include <elf.h>

#include <cstring>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

struct CUmod_st {
  // XLA checks that each is aligned like device memory.
  struct alignas(256) Piece {
    char bytes[256];
  };
  struct Variable {
    size_t bytes;
    std::vector<Piece> memory;
  };
  std::map<std::string, Variable> variables;
};

namespace {

// Those whose addresses have been asked for. It outlives the job's own destructors.
struct Variables {
  std::mutex lock;
  std::map<uintptr_t, size_t, std::greater<>> sizes;
};
Variables& known() {
  static auto* variables = new Variables;
  return *variables;
}

uintptr_t start_of(const CUmod_st::Variable& variable) {
  return reinterpret_cast<uintptr_t>(variable.memory.data());
}

CUresult load(CUmodule* module, const void* image) {
  *module = new CUmod_st;
  const auto* file = static_cast<const char*>(image);
  if (std::strncmp(file, ELFMAG, SELFMAG) != 0) return CUDA_SUCCESS;  // PTX, or a fat binary
  const auto* header = static_cast<const Elf64_Ehdr*>(image);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(file + header->e_shoff),
                           header->e_shnum);
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != SHT_SYMTAB) continue;
    const char* names = file + sections[table.sh_link].sh_offset;
    for (const Elf64_Sym& symbol :
         std::span(reinterpret_cast<const Elf64_Sym*>(file + table.sh_offset),
                   table.sh_size / sizeof(Elf64_Sym))) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC || symbol.st_size == 0) continue;
      const size_t pieces = symbol.st_size / sizeof(CUmod_st::Piece) + 1;
      (*module)->variables[names + symbol.st_name] = {symbol.st_size,
                                                      std::vector<CUmod_st::Piece>(pieces)};
    }
  }
  return CUDA_SUCCESS;
}

}  // namespace

bool whyoom::sim::is_in_a_modules_variable(uintptr_t address) {
  const std::lock_guard guard(known().lock);
  const auto below = known().sizes.lower_bound(address);
  return below != known().sizes.end() && address - below->first < below->second;
}

extern "C" {

CUresult cuModuleLoad(CUmodule* module, const char* /*path*/) { return load(module, ""); }
CUresult cuModuleLoadData(CUmodule* module, const void* image) { return load(module, image); }
CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) { return load(module, image); }

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned /*count*/,
                            CUjit_option* /*options*/, void** /*values*/) {
  return load(module, image);
}

CUresult cuModuleUnload(CUmodule module) {
  if (module == nullptr) return CUDA_SUCCESS;
  const std::lock_guard guard(known().lock);
  for (const auto& entry : module->variables) known().sizes.erase(start_of(entry.second));
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  const auto found = module->variables.find(name);
  if (found == module->variables.end()) return CUDA_ERROR_NOT_FOUND;
  const std::lock_guard guard(known().lock);
  known().sizes[start_of(found->second)] = found->second.bytes;
  if (address != nullptr) *address = start_of(found->second);
  if (bytes != nullptr) *bytes = found->second.bytes;
  return CUDA_SUCCESS;
}

}  // extern "C"
