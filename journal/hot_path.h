// Between two tensors, the job's own code pushes ours out of the processor's caches. So a tensor
// costs what its path has to fetch again, and that path is kept short and in one piece.
#pragma once

#include <cstddef>

// Takes in all that it calls, but for what is rare or `noinline`.
#define WHYOOM_HOT [[gnu::hot, gnu::flatten]]
// The same for a part that several paths share, so that it is fetched once.
#define WHYOOM_HOT_APART [[gnu::hot, gnu::flatten, gnu::noinline]]
// Is kept out of the way, and so is every branch that leads to it.
#define WHYOOM_RARE [[gnu::cold, gnu::noinline]]

namespace whyoom {

// What one thread writes is kept this far from what another uses.
constexpr size_t kCacheLine = 64;
// Or this far, where the processor would fetch the neighbouring lines too.
constexpr size_t kFarApart = 512;

// Starts to take the line from whichever core has it. The builtin would only ask to share it.
inline void prefetch_to_write(const void* address) {
#ifdef __x86_64__
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

template <typename Body>
WHYOOM_RARE auto rarely(Body body) {
  return body();
}

}  // namespace whyoom
