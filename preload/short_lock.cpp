#include "preload/short_lock.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "journal/hot_path.h"
#include "preload/message.h"

namespace whyoom {

bool ShortLock::spin() {
  constexpr int kSpins = 256;
  for (int spin = 0; spin < kSpins; ++spin) {
    __builtin_ia32_pause();
    if (!is_held_.load(std::memory_order_relaxed) &&
        !is_held_.exchange(true, std::memory_order_acquire))
      return true;
  }
  return false;
}

// The holder is growing the file, or needs our core. libc's nanosleep can cancel the thread.
void ShortLock::nap() {
  constexpr timespec kNap{0, 20'000};
  const KeepErrno keep_errno;
  syscall(SYS_nanosleep, &kNap, nullptr);
}

WHYOOM_RARE void ShortLock::wait() {
  while (!spin()) nap();
}

bool ShortLock::lock_soon() {
  constexpr int kMostNaps = 5000;
  for (int naps = 0; naps < kMostNaps; ++naps) {
    if (spin()) return true;
    nap();
  }
  return false;
}

}  // namespace whyoom
