// This library's own operator new. The standard one would abort the job when the host runs out of
// memory. This one stops the recording, and lets the hooks under way finish from a reserve.
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>

#include "preload/recorder.h"

namespace {

char reserve[16 << 20];  // untouched, so it costs no memory
std::atomic<size_t> reserve_used = 0;

void* take_from_reserve(size_t bytes, size_t alignment) {
  whyoom::Recorder::stop_for_lack_of_memory();
  size_t room = bytes + alignment;
  const size_t start = reserve_used.fetch_add(room);
  if (start + room > sizeof reserve) std::abort();
  void* memory = reserve + start;
  return std::align(alignment, bytes, memory, room);
}

}  // namespace

void* operator new(size_t bytes) {
  void* memory = std::malloc(bytes);
  return memory != nullptr ? memory : take_from_reserve(bytes, alignof(std::max_align_t));
}

void* operator new(size_t bytes, std::align_val_t wanted) {
  const auto alignment = static_cast<size_t>(wanted);
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, bytes) == 0 ? memory
                                                        : take_from_reserve(bytes, alignment);
}

void operator delete(void* memory) noexcept {
  if (memory < reserve || memory >= reserve + sizeof reserve) std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }

void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  operator delete(memory);
}

void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  operator delete(memory);
}
