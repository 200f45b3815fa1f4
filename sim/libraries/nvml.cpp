// The part of NVML that frameworks call, so that they never see a real card beside simulated ones.
// NVML's header is in none of the packages that the build uses; these follow its reference manual.
#include "sim/settings.h"
#include "sim/stubs.h"

namespace {
constexpr int kSuccess = 0;
constexpr int kNotSupported = 3;

struct FieldValue {
  unsigned field;
  unsigned scope;
  int64_t timestamp = 0;
  int64_t latency = 0;
  int type = 1;  // unsigned int
  int status = kSuccess;
  uint64_t value = 0;
};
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

int nvmlSystemGetDriverVersion(char* version, unsigned bytes) {
  std::snprintf(version, bytes, "595.0.0");
  return kSuccess;
}

int nvmlDeviceGetCurrPcieLinkGeneration(void* /*device*/, unsigned* generation) {
  *generation = 4;
  return kSuccess;
}

int nvmlDeviceGetCurrPcieLinkWidth(void* /*device*/, unsigned* lanes) {
  *lanes = 16;
  return kSuccess;
}

// Every field is an unsigned zero, as the number of NVLinks is.
int nvmlDeviceGetFieldValues(void* /*device*/, int count, FieldValue* values) {
  for (int i = 0; i < count; ++i) values[i] = {values[i].field, values[i].scope};
  return kSuccess;
}
int nvmlDeviceGetMigMode() { return kNotSupported; }
int nvmlDeviceGetNvLinkState() { return kNotSupported; }
int nvmlDeviceGetP2PStatus() { return kNotSupported; }
int nvmlDeviceGetHandleByIndex_v2() { return kNotSupported; }
int nvmlDeviceGetNvLinkRemoteDeviceType() { return kNotSupported; }
int nvmlDeviceGetNvLinkRemotePciInfo_v2() { return kNotSupported; }
int nvmlDeviceGetGpuFabricInfoV() { return kNotSupported; }
int nvmlSystemGetCudaDriverVersion_v2() { return kNotSupported; }

}  // extern "C"
