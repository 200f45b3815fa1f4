// This library's own operator new. The standard one would abort the job when the host runs out of
// memory. This one stops the recording, and lets the hooks under way finish from a reserve.
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

#include "preload/recorder.h"

namespace {

constexpr size_t kAlignment = alignof(std::max_align_t);
alignas(kAlignment) char reserve[16 << 20];  // untouched, so it costs no memory
std::atomic<size_t> reserve_used = 0;

}  // namespace

void* operator new(size_t bytes) {
  if (void* memory = std::malloc(bytes)) return memory;
  whyoom::Recorder::stop_for_lack_of_memory();
  const size_t rounded = (bytes + kAlignment - 1) & ~(kAlignment - 1);
  const size_t start = reserve_used.fetch_add(rounded);
  if (start + rounded > sizeof reserve) std::abort();
  return reserve + start;
}

void operator delete(void* memory) noexcept {
  if (memory < reserve || memory >= reserve + sizeof reserve) std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
