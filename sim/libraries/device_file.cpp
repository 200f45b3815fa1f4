// JAX looks for the driver's device file before it tries CUDA. Python asks through one of these
// functions, depending on its version and on the glibc that it was built for.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

namespace {

const char* stand_in(const char* path) {
  return path != nullptr && std::strcmp(path, "/dev/nvidiactl") == 0 ? "/dev/null" : path;
}

}  // namespace

extern "C" {

int stat64(const char* path, void* status) {
  return static_cast<int>(syscall(SYS_stat, stand_in(path), status));
}

// On x86-64 the one version of the structure is 1.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
int __xstat64(int /*version*/, const char* path, void* status) { return stat64(path, status); }

int statx(int folder, const char* path, int flags, unsigned mask, void* status) {
  constexpr long kStatx = 332;  // old headers lack SYS_statx
  return static_cast<int>(syscall(kStatx, folder, stand_in(path), flags, mask, status));
}

}  // extern "C"
