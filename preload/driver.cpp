#include "preload/driver.h"

#include <dlfcn.h>

#include <atomic>

#include "preload/linker.h"

namespace whyoom::driver {
namespace {

// A driver function, found at its first use. Calling it gives true on success.
template <typename... Arguments>
class Function {
 public:
  explicit constexpr Function(const char* name) : name_(name) {}

  bool operator()(Arguments... arguments) {
    if (address_ == nullptr) address_ = find_in_library("libcuda.so.1", name_);
    auto* function = reinterpret_cast<int (*)(Arguments...)>(address_.load());
    return function != nullptr && function(arguments...) == 0;
  }

 private:
  const char* name_;
  std::atomic<void*> address_ = nullptr;
};

constinit Function<int*> context_device{"cuCtxGetDevice"};
constinit Function<uint64_t*, uint64_t*> memory_info{"cuMemGetInfo_v2"};
constinit Function<int*> exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};
constinit Function<char*, int, int> device_name{"cuDeviceGetName"};
constinit Function<uint8_t*, int> instance_uuid{"cuDeviceGetUuid_v2"};
constinit Function<uint8_t*, int> card_uuid{"cuDeviceGetUuid"};
constinit Function<uint64_t*, int> total_memory{"cuDeviceTotalMem_v2"};

constinit Function<int*, int, uint64_t> pointer_attribute{"cuPointerGetAttribute"};
constinit Function<int, unsigned*, int*> primary_state{"cuDevicePrimaryCtxGetState"};
constinit Function<void**, int> retain_primary{"cuDevicePrimaryCtxRetain"};
constinit Function<int> release_primary{"cuDevicePrimaryCtxRelease_v2"};
constinit Function<void*> push_context{"cuCtxPushCurrent_v2"};
constinit Function<void**> pop_context{"cuCtxPopCurrent_v2"};

bool measure_current(uint64_t& free, uint64_t& total) {
  // In any stricter mode, the query might spoil a graph capture that is under way.
  constexpr int kRelaxed = 2;
  int mode = kRelaxed;
  const bool relaxed = exchange_capture_mode(&mode);
  const bool measured = memory_info(&free, &total);
  if (relaxed) exchange_capture_mode(&mode);
  return measured;
}

// XLA's threads have no context between its calls to the driver, so one is borrowed.
bool measure(int device, uint64_t& free, uint64_t& total) {
  if (current_device() == device) return measure_current(free, total);
  unsigned flags = 0;
  int is_active = 0;
  void* context = nullptr;
  if (!primary_state(device, &flags, &is_active) || is_active == 0 ||
      !retain_primary(&context, device)) {
    return false;
  }
  const bool pushed = push_context(context);
  const bool measured = pushed && measure_current(free, total);
  if (pushed) pop_context(&context);
  release_primary(device);
  return measured;
}

}  // namespace

std::optional<int> current_device() {
  int device = 0;
  return context_device(&device) ? std::optional(device) : std::nullopt;
}

std::optional<int> device_of(uint64_t address) {
  constexpr int kDeviceOrdinal = 9;
  int device = 0;
  return pointer_attribute(&device, kDeviceOrdinal, address) ? std::optional(device) : std::nullopt;
}

uint64_t free_bytes(int device) {
  uint64_t free = 0;
  uint64_t total = 0;
  return measure(device, free, total) ? free : journal::kUnknown;
}

void identify(int index, journal::Device& device) {
  device_name(device.name, sizeof device.name - 1, index);
  if (!instance_uuid(device.uuid, index)) card_uuid(device.uuid, index);
  uint64_t free = 0;
  uint64_t total = 0;
  const bool known = measure(index, free, total) || total_memory(&total, index);
  device.capacity = known && total != 0 ? total : journal::kUnknown;
}

}  // namespace whyoom::driver
