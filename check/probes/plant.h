// What every probe does once it has an allocator: plant known blocks, then ask for too much.
#pragma once

#include <cstdint>
#include <cstdio>

namespace whyoom::check {

constexpr uint64_t kKeptBytes[] = {3 << 20, 7 << 20};
constexpr uint64_t kFreedBytes = 5 << 20;
constexpr int kOutOfMemory = 2;
// A probe's exit codes.
constexpr int kRanOutOfMemory = 1;
constexpr int kMisbehaved = 3;
constexpr int kUnavailable = 77;

struct Allocator {
  int (*allocate)(void**, size_t) = nullptr;
  int (*release)(void*) = nullptr;
};

// The card is never filled, so this is safe beside other jobs.
[[gnu::noinline]] inline int plant_and_overflow(Allocator allocator, uint64_t capacity) {
  void* block = nullptr;
  for (const uint64_t bytes : kKeptBytes) {
    if (allocator.allocate(&block, bytes) != 0) return kMisbehaved;
  }
  if (allocator.allocate(&block, kFreedBytes) != 0 || allocator.release(block) != 0) {
    return kMisbehaved;
  }
  // Far more than the card, as some drivers let an allocation spill into host memory.
  const uint64_t too_much = capacity + (uint64_t{4} << 40);
  const int status = allocator.allocate(&block, too_much);
  std::printf("{\"capacity\": %lu, \"request\": %lu, \"status\": %d}\n", capacity, too_much,
              status);
  return status == kOutOfMemory ? kRanOutOfMemory : kMisbehaved;
}

inline int unavailable(const char* why) {
  std::puts(why);
  return kUnavailable;
}

}  // namespace whyoom::check
