// Loaded in front of whyoom, this makes a real TensorFlow look like a version that whyoom does not
// know. Its calls to the allocator go straight to it, as they would with -Bsymbolic.
#include <dlfcn.h>

#include <cstddef>

#define ALLOCATE "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE"

void* allocate(void* pool, size_t alignment, size_t bytes, const void* attributes) asm(ALLOCATE);

[[gnu::visibility("default")]] void* allocate(void* pool, size_t alignment, size_t bytes,
                                              const void* attributes) {
  static auto* const real = reinterpret_cast<decltype(&allocate)>(
      dlsym(dlopen("libtensorflow_framework.so.2", RTLD_LAZY | RTLD_NOLOAD), ALLOCATE));
  return real(pool, alignment, bytes, attributes);
}
