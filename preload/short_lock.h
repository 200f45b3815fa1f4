// A lock that is held for less time than a thread takes to fall asleep. Unlike std::mutex, it is
// released by a plain store, and a waiter spins before it sleeps.
#pragma once

#include <atomic>

namespace whyoom {

class ShortLock {
 public:
  void lock() {
    if (is_held_.exchange(true, std::memory_order_acquire)) wait();
  }
  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  void wait();

  std::atomic<bool> is_held_ = false;
};

}  // namespace whyoom
