// What a kernel's name tells about it. Kernels do nothing, but a few matter to the job's memory.
#pragma once

#include <cstdint>

namespace whyoom::sim {

enum class KernelKind : uint8_t {
  kOther,
  kFill,     // PyTorch's, of contiguous memory
  kCounts,   // elements that are not zero, distinct or kept: the size of a result
  kChooses,  // a token or an expert
  kSums,
  kFinishes,  // the second pass of a reduction
};

struct Kernel {
  KernelKind kind = KernelKind::kOther;
  uint8_t element_bytes = 0;  // of a fill
};

// `name` is mangled, and lives as long as the kernel.
void register_kernel(const void* handle, const char* name);
Kernel kernel_of(const void* handle);

}  // namespace whyoom::sim
