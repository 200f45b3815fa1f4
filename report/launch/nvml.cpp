#include "report/launch/nvml.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>

namespace whyoom::report {
namespace {

constexpr int kSuccess = 0;
constexpr int kListTooShort = 7;
constexpr int kNoSuchFunction = 13;

struct MemoryV2 {
  unsigned version = sizeof(MemoryV2) | 2U << 24;
  uint64_t total = 0;
  uint64_t reserved = 0;
  uint64_t free = 0;
  uint64_t used = 0;
};

struct Memory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

// Of the _v2 lists. Some drivers fill the _v3 ones with entries of another size.
struct ProcessEntry {
  unsigned pid;
  uint64_t bytes;  // all ones if unknown
  unsigned gpu_instance;
  unsigned compute_instance;
};

}  // namespace

template <typename... Arguments>
int Nvml::call(const char* name, Arguments... arguments) const {
  void* function = library_ != nullptr ? dlsym(library_, name) : nullptr;
  return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...)
                             : kNoSuchFunction;
}

Nvml::Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW)) {
  if (library_ == nullptr) {
    problem_ = "libnvidia-ml.so.1 was not found";
  } else if (const int error = call("nvmlInit_v2"); error != kSuccess) {
    problem_ = fmt::format("it did not start (error {})", error);
    library_ = nullptr;
  }
}

Nvml::~Nvml() { call("nvmlShutdown"); }

std::string Nvml::driver_version() const {
  char version[81] = {};
  call("nvmlSystemGetDriverVersion", version, 80U);
  return version;
}

bool Nvml::add_users(const char* list, void* device, std::vector<User>& users) const {
  constexpr unsigned kMost = 1 << 16;
  for (unsigned room = 64; room <= kMost; room *= 4) {
    std::vector<ProcessEntry> entries(size_t{room} * 2);  // in case its entries are larger
    unsigned count = room;
    const int error = call(list, device, &count, entries.data());
    if (error == kListTooShort) continue;
    if (error != kSuccess) return false;
    entries.resize(std::min(count, room));
    // A process that both computes and draws is in two lists, with the same bytes.
    const std::vector<User> earlier = users;
    for (const ProcessEntry& entry : entries) {
      const auto pid = static_cast<int>(entry.pid);
      if (std::ranges::find(earlier, pid, &User::pid) != earlier.end()) continue;
      users.push_back({pid, entry.bytes != UINT64_MAX ? std::optional(entry.bytes) : std::nullopt});
    }
    return true;
  }
  return false;
}

std::optional<std::pair<std::string, uint64_t>> Nvml::model(unsigned index) const {
  void* device = nullptr;
  char name[96] = {};
  char uuid[96] = {};
  if (call("nvmlDeviceGetHandleByIndex_v2", index, &device) != kSuccess ||
      call("nvmlDeviceGetName", device, name, 95U) != kSuccess ||
      call("nvmlDeviceGetUUID", device, uuid, 95U) != kSuccess)
    return std::nullopt;
  const std::optional<Card> found = card(uuid + std::string_view("GPU-").size());
  if (!found || !found->capacity) return std::nullopt;
  return std::pair(std::string(name), *found->capacity);
}

std::optional<Nvml::Card> Nvml::card(const std::string& uuid) const {
  void* device = nullptr;
  const auto is_found = [&](const char* prefix) {
    return call("nvmlDeviceGetHandleByUUID", (prefix + uuid).c_str(), &device) == kSuccess;
  };
  if (!is_found("GPU-") && !is_found("MIG-")) return std::nullopt;
  Card card;
  if (MemoryV2 memory; call("nvmlDeviceGetMemoryInfo_v2", device, &memory) == kSuccess) {
    card = {memory.total - memory.reserved, memory.free, {}};
  } else if (Memory older{}; call("nvmlDeviceGetMemoryInfo", device, &older) == kSuccess) {
    card = {older.total, older.free, {}};
  }
  if (std::vector<User> users;
      add_users("nvmlDeviceGetComputeRunningProcesses_v2", device, users)) {
    add_users("nvmlDeviceGetGraphicsRunningProcesses_v2", device, users);
    add_users("nvmlDeviceGetMPSComputeRunningProcesses_v2", device, users);
    card.users = std::move(users);
  }
  return card;
}

}  // namespace whyoom::report
