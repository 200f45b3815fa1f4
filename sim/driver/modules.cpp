// Loaded code. Only its variables matter: XLA keeps its constants there, and copies into them.
#include <cuda.h>
#include <elf.h>

#include <cstring>
#include <map>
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

extern "C" {

CUresult cuModuleLoad(CUmodule* module, const char* /*path*/) { return load(module, ""); }
CUresult cuModuleLoadData(CUmodule* module, const void* image) { return load(module, image); }
CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) { return load(module, image); }

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned /*count*/,
                            CUjit_option* /*options*/, void** /*values*/) {
  return load(module, image);
}

CUresult cuModuleUnload(CUmodule module) {
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  const auto found = module->variables.find(name);
  if (found == module->variables.end()) return CUDA_ERROR_NOT_FOUND;
  if (address != nullptr) *address = reinterpret_cast<CUdeviceptr>(found->second.memory.data());
  if (bytes != nullptr) *bytes = found->second.bytes;
  return CUDA_SUCCESS;
}

}  // extern "C"
