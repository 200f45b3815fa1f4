// What the shadows leave to NVIDIA's libraries, for callers that get no real one. Each version is
// high enough for any build that asks for this major version.
#include <cstddef>

namespace {

constexpr int kCudnnMajor = SIM_CUDNN_MAJOR;
constexpr int kCudnnMinor = kCudnnMajor == 8 ? 9 : 99;
constexpr int kCudnnPatch = 7;
constexpr int kCublas[] = {12, 9, 1};
constexpr const char* kError = "an error of the simulator";

}  // namespace

extern "C" {

size_t cudnnGetVersion() {
  return kCudnnMajor * (kCudnnMajor == 8 ? 1000 : 10000) + kCudnnMinor * 100 + kCudnnPatch;
}

// A property is the major version, the minor or the patch level.
int cudnnGetProperty(int property, int* value) {
  *value = property == 0 ? kCudnnMajor : property == 1 ? kCudnnMinor : kCudnnPatch;
  return 0;
}

int cublasGetProperty(int property, int* value) {
  *value = kCublas[property];
  return 0;
}

int cublasGetVersion_v2(void* /*handle*/, int* version) {
  *version = kCublas[0] * 10000 + kCublas[1] * 100 + kCublas[2];
  return 0;
}

int ncclGetVersion(int* version) {
  *version = 22703;
  return 0;
}

size_t cudnnGetCudartVersion() { return 12090; }
const char* cudnnGetErrorString(int /*status*/) { return kError; }
const char* cublasGetStatusString(int /*status*/) { return kError; }
void cudnnGetLastErrorString(char* message, size_t /*bytes*/) { message[0] = '\0'; }

}  // extern "C"
