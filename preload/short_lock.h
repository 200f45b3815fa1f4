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
  void unlock() {
    is_held_.store(false, std::memory_order_release);
#ifdef __SANITIZE_THREAD__
    // The sanitizer sees a race only if another thread gets in before the next lock.
    nap();
#endif
  }

  // False if it stays held for a tenth of a second or more.
  bool lock_soon();

 private:
  bool spin();
  static void nap();
  void wait();

  std::atomic<bool> is_held_ = false;
};

}  // namespace whyoom
