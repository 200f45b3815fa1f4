// The part of NVML that whyoom and the frameworks call, so that they see only simulated cards.
// NVML's header is in none of the packages that the build uses; these follow its reference manual.
#include <utility>

#include "sim/stubs.h"
#include "sim/tenants.h"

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

constexpr int kNotFound = 6;
constexpr int kListTooShort = 7;
constexpr int kWrongVersion = 25;
constexpr uint64_t kDriverReserve = 200 << 20;  // which CUDA's figures leave out

struct MemoryV2 {
  unsigned version;
  uint64_t total;
  uint64_t reserved;
  uint64_t free;
  uint64_t used;
};

struct ProcessEntry {
  unsigned pid;
  uint64_t bytes;
  unsigned gpu_instance = UINT32_MAX;
  unsigned compute_instance = UINT32_MAX;
};

const whyoom::sim::Tenants& tenants() {
  static const whyoom::sim::Tenants all;
  return all;
}

// A card's handle is its number, plus one.
int card_of(void* device) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(device) - 1) % whyoom::sim::kMaxDevices;
}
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

int nvmlDeviceGetHandleByUUID(const char* uuid, void** device) {
  const std::string start =
      std::string(whyoom::sim::is_sliced() ? "MIG" : "GPU") + "-7768796f-6f6d-0000-0000-";
  if (!tenants().is_shared() || !std::string_view(uuid).starts_with(start)) return kNotFound;
  *device = reinterpret_cast<void*>(std::strtoul(uuid + start.size(), nullptr, 16) + 1);
  return kSuccess;
}

int nvmlDeviceGetMemoryInfo_v2(void* device, MemoryV2* memory) {
  if (memory->version != 0x02000028) return kWrongVersion;
  const uint64_t capacity = whyoom::sim::card_bytes();
  const uint64_t used = std::min(tenants().used(card_of(device)), capacity);
  *memory = {memory->version, capacity + kDriverReserve, kDriverReserve, capacity - used, used};
  return kSuccess;
}

// WHYOOM_SIM_PID_SHIFT gives the pids of a container's host.
int nvmlDeviceGetComputeRunningProcesses_v2(void* device, unsigned* count, ProcessEntry* entries) {
  const auto shift = static_cast<unsigned>(whyoom::sim::setting("WHYOOM_SIM_PID_SHIFT", 0));
  const unsigned room = std::exchange(*count, 0);
  for (const whyoom::sim::Tenant& tenant : tenants().all()) {
    const uint64_t bytes = tenant.bytes[card_of(device)];
    if ((bytes == 0 && tenant.contexts[card_of(device)] <= 0) || !tenant.is_alive()) continue;
    if (*count < room) entries[*count] = {tenant.pid + shift, bytes};
    ++*count;
  }
  return *count <= room ? kSuccess : kListTooShort;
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
