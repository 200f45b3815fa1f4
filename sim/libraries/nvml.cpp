// The part of NVML that PyTorch calls, so that it never sees a real card beside the simulated ones.
// NVML's header is in none of the packages that the build uses; these follow its reference manual.
#include "sim/settings.h"
#include "sim/stubs.h"

namespace {
constexpr int kSuccess = 0;
constexpr int kNotSupported = 3;
}  // namespace

extern "C" {

int nvmlInit() { return kSuccess; }
int nvmlInit_v2() { return kSuccess; }
int nvmlShutdown() { return kSuccess; }
const char* nvmlErrorString(int /*error*/) { return "not supported by the simulator"; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = whyoom::sim::installed_cards();
  return kSuccess;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* /*bus*/, void** device) {
  *device = whyoom::sim::new_handle();
  return kSuccess;
}

int nvmlDeviceGetComputeRunningProcesses(void* /*device*/, unsigned* count, void* /*processes*/) {
  *count = 0;
  return kSuccess;
}

int nvmlDeviceGetHandleByIndex_v2() { return kNotSupported; }
int nvmlDeviceGetNvLinkRemoteDeviceType() { return kNotSupported; }
int nvmlDeviceGetNvLinkRemotePciInfo_v2() { return kNotSupported; }
int nvmlDeviceGetGpuFabricInfoV() { return kNotSupported; }
int nvmlSystemGetCudaDriverVersion_v2() { return kNotSupported; }

}  // extern "C"
