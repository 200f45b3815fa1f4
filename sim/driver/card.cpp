#include "sim/driver/card.h"

#include <pthread.h>
#include <sys/mman.h>

namespace whyoom::sim {

Machine& Machine::get() {
  static auto* machine = new Machine;  // never destroyed: jobs free memory during exit
  return *machine;
}

Machine::Machine() {
  for (int device = 0; device < kMaxDevices; ++device) contexts_[device].device = device;
  pthread_atfork([] { get().mutex_.lock(); }, [] { get().mutex_.unlock(); },
                 [] { new (&get().mutex_) std::recursive_mutex; });
}

bool Machine::exists(CUcontext context) {
  const std::lock_guard lock(mutex_);
  return context->users > 0;
}

bool Machine::retain(CUcontext context) {
  const std::lock_guard lock(mutex_);
  if (context->users == 0) {
    if (!take(context->device, context_bytes())) return false;
    ++tenants_.own().contexts[card_of(context->device)];
  }
  ++context->users;
  return true;
}

bool Machine::release(CUcontext context) {
  const std::lock_guard lock(mutex_);
  if (context->users == 0 || --context->users > 0) return false;
  give_back(context->device, context_bytes());
  --tenants_.own().contexts[card_of(context->device)];
  return true;
}

uint64_t Machine::free_bytes(int device) {
  return capacity_ - std::min(tenants_.used(card_of(device)), capacity_);
}

void* Machine::map(Region region) {
  void* address = mmap(nullptr, region.bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) return nullptr;
  madvise(address, region.bytes, MADV_NOHUGEPAGE);  // or one written byte costs 2 MiB
  region.start = reinterpret_cast<uintptr_t>(address);
  const std::lock_guard lock(mutex_);
  regions_[region.start] = region;
  return address;
}

void* Machine::allocate(int device, uint64_t bytes) {
  if (!take(device, bytes)) return nullptr;
  void* address = map({0, bytes, device, false, bytes, current_context()});
  if (address == nullptr) give_back(device, bytes);
  return address;
}

void* Machine::allocate_addresses(int device, uint64_t bytes, CUcontext context) {
  return map({0, bytes, device, false, 0, context});
}

bool Machine::free(void* address) {
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find(reinterpret_cast<uintptr_t>(address));
  if (found == regions_.end() || found->second.is_mapping) return false;
  give_back(found->second.device, found->second.taken);
  munmap(address, found->second.bytes);
  regions_.erase(found);
  return true;
}

void Machine::free_all_in(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::vector<uintptr_t> starts;
  for (const auto& [start, region] : regions_) {
    if (region.context == context) starts.push_back(start);
  }
  for (const uintptr_t start : starts) free(reinterpret_cast<void*>(start));
}

std::optional<Machine::Region> Machine::region_at(const void* address) {
  const std::lock_guard lock(mutex_);
  const auto at = reinterpret_cast<uintptr_t>(address);
  auto after = regions_.upper_bound(at);
  if (after == regions_.begin()) return std::nullopt;
  const auto& [start, region] = *--after;
  if (at - start >= region.bytes) return std::nullopt;
  return region;
}

// Claimed first and checked after, so that two processes cannot both have the last bytes.
bool Machine::take(int device, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (device == kHost) return bytes <= pinnable_bytes();
  if (bytes > free_bytes(device)) return false;
  tenants_.own().bytes[card_of(device)] += bytes;
  const bool fits = bytes == 0 || tenants_.used(card_of(device)) <= capacity_;
  if (!fits) give_back(device, bytes);
  return fits;
}

void Machine::give_back(int device, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (device == kHost) return;
  // A child of fork may free what its parent took.
  std::atomic<uint64_t>& own = tenants_.own().bytes[card_of(device)];
  own -= std::min<uint64_t>(bytes, own);
}

void Machine::add_mapping(uintptr_t start, uint64_t bytes, int device) {
  const std::lock_guard lock(mutex_);
  regions_[start] = {start, bytes, device, true, 0, nullptr};
}

void Machine::remove_mapping(uintptr_t start) {
  const std::lock_guard lock(mutex_);
  regions_.erase(start);
}

CUcontext& current_context() {
  thread_local CUcontext context = nullptr;
  return context;
}

}  // namespace whyoom::sim
