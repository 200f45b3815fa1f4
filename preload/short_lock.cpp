#include "preload/short_lock.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "journal/hot_path.h"
#include "preload/message.h"

namespace whyoom {

WHYOOM_RARE void ShortLock::wait() {
  constexpr int kSpins = 256;
  constexpr timespec kNap{0, 20'000};
  const KeepErrno keep_errno;
  for (;;) {
    for (int spin = 0; spin < kSpins; ++spin) {
      __builtin_ia32_pause();
      if (!is_held_.load(std::memory_order_relaxed) &&
          !is_held_.exchange(true, std::memory_order_acquire))
        return;
    }
    // The holder is growing the file, or needs our core. libc's nanosleep can cancel the thread.
    syscall(SYS_nanosleep, &kNap, nullptr);
  }
}

}  // namespace whyoom
