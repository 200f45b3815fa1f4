// A library that is loaded with RTLD_LOCAL and linked to one version of the runtime.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

extern "C" {

int private_function() { return 0; }

// Called from here, these search this library's own scope.
void* look_up(void* handle, const char* name) {
  void* volatile found = dlsym(handle, name);
  return found;
}

// The error is in this runtime only if the call reached this runtime.
int allocate_and_get_error(size_t bytes) {
  void* block = nullptr;
  cudaMalloc(&block, bytes);
  return cudaGetLastError();
}
}
