// Loaded code. Only its variables matter: XLA keeps its constants there, and copies into them.
#include <cuda.h>
#include <elf.h>

#include <cstring>
#include <map>
#include <span>
#include <string>
#include <vector>

struct CUmod_st {
  std::map<std::string, std::vector<char>> variables;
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
      (*module)->variables[names + symbol.st_name].resize(symbol.st_size);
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
  if (address != nullptr) *address = reinterpret_cast<CUdeviceptr>(found->second.data());
  if (bytes != nullptr) *bytes = found->second.size();
  return CUDA_SUCCESS;
}

}  // extern "C"
