// The simulated cards. Device memory is address space counted against a capacity.
#pragma once

#include <cuda.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "sim/settings.h"

// Each device has one context, which cuCtxCreate also hands out.
struct CUctx_st {
  int device = 0;
  std::atomic<bool> active = false;
};

namespace whyoom::sim {

class Machine {
 public:
  static constexpr int kHost = -1;  // the "device" of pinned host memory

  struct Region {
    uintptr_t start;
    uint64_t bytes;
    int device;
    bool is_mapping;  // of virtual memory, whose bytes and addresses are accounted for elsewhere
  };

  static Machine& get();

  int device_count() const { return static_cast<int>(cards_.size()); }
  bool has_device(int device) const { return device >= 0 && device < device_count(); }
  int card_of(int device) const { return cards_[device]; }
  uint64_t capacity() const { return capacity_; }
  CUcontext context(int device) { return &contexts_[device]; }

  uint64_t free_bytes(int device);
  void* allocate(int device, uint64_t bytes);  // null when it does not fit
  bool release(void* address);
  void release_all(int device);
  std::optional<Region> region_at(const void* address);

  // For virtual memory, which takes capacity and addresses separately.
  bool take(int device, uint64_t bytes);
  void give_back(int device, uint64_t bytes);
  void add_mapping(uintptr_t start, uint64_t bytes, int device);
  void remove_mapping(uintptr_t start);

 private:
  Machine();

  std::vector<int> cards_ = visible_cards();
  uint64_t capacity_ = card_bytes();
  std::array<CUctx_st, kMaxDevices> contexts_;
  std::mutex mutex_;
  std::array<uint64_t, kMaxDevices> used_{};
  std::map<uintptr_t, Region> regions_;
};

CUcontext& current_context();

}  // namespace whyoom::sim
