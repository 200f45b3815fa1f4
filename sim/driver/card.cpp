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
  used_.fill(std::min(context_bytes(), capacity_));
  const auto unlock = [] { get().mutex_.unlock(); };
  pthread_atfork([] { get().mutex_.lock(); }, unlock, unlock);
}

uint64_t Machine::free_bytes(int device) {
  const std::lock_guard lock(mutex_);
  return capacity_ - used_[device];
}

void* Machine::allocate(int device, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (device != kHost && bytes > capacity_ - used_[device]) return nullptr;
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) return nullptr;
  if (device != kHost) used_[device] += bytes;
  const auto start = reinterpret_cast<uintptr_t>(address);
  regions_[start] = {start, bytes, device, false};
  return address;
}

bool Machine::release(void* address) {
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find(reinterpret_cast<uintptr_t>(address));
  if (found == regions_.end() || found->second.is_mapping) return false;
  const Region region = found->second;
  if (region.device != kHost) used_[region.device] -= region.bytes;
  munmap(address, region.bytes);
  regions_.erase(found);
  return true;
}

void Machine::release_all(int device) {
  const std::lock_guard lock(mutex_);
  std::erase_if(regions_, [&](const auto& entry) {
    const auto& [address, region] = entry;
    if (region.device != device || region.is_mapping) return false;
    used_[device] -= region.bytes;
    munmap(reinterpret_cast<void*>(address), region.bytes);
    return true;
  });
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

bool Machine::take(int device, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (device == kHost) return true;
  if (bytes > capacity_ - used_[device]) return false;
  used_[device] += bytes;
  return true;
}

void Machine::give_back(int device, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (device != kHost) used_[device] -= bytes;
}

void Machine::add_mapping(uintptr_t start, uint64_t bytes, int device) {
  const std::lock_guard lock(mutex_);
  regions_[start] = {start, bytes, device, true};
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
