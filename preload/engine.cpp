#include "preload/engine.h"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "preload/blocks.h"
#include "preload/message.h"
#include "preload/recorder.h"

namespace whyoom::engine {
namespace {

using journal::Engine;

Engine heard{};
std::atomic<bool> is_busy = false;  // a signal handler may write too

bool has_engines_library() {
  constexpr size_t kOverlap = 16;
  const int file = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  char text[1024] = {};
  bool is_found = false;
  for (ssize_t count = 0;
       !is_found && (count = read(file, text + kOverlap, sizeof text - kOverlap)) > 0;) {
    const std::string_view piece(text, kOverlap + count);
    is_found = piece.find("/vllm/_") != piece.npos || piece.find("/sgl_kernel/") != piece.npos;
    std::memmove(text, text + count, kOverlap);
  }
  close(file);
  return is_found;
}

// A program that merely prints an engine's log is none. It is asked less and less often.
bool is_an_engine() {
  static bool is_known = false;
  static uint32_t times = 0;
  is_known = is_known || ((++times < 32 || std::has_single_bit(times)) && has_engines_library());
  return is_known;
}

void record() {
  static uint64_t allocations_at_refusal = journal::kUnknown;
  const bool refuses = heard.refusal != Engine::Refusal::kNone;
  Recorder* recorder = refuses ? Recorder::start() : Recorder::active();
  if (recorder == nullptr || journal::observe(recorder->header().end) != journal::End::kNone)
    return;
  recorder->note_engine();
  // It prints its refusal several times.
  const uint64_t allocations = recorder->header().allocations();
  if (refuses && std::exchange(allocations_at_refusal, allocations) != allocations) {
    heard.refusal_clock = start_refused();
    recorder->note_engine();
  }
}

}  // namespace

void hear(std::string_view text) {
  constexpr size_t kLongest = 64 << 10;  // of a traceback; more is data
  if (text.size() > kLongest || is_busy.exchange(true)) return;
  const KeepErrno keep;
  Engine next = heard;
  journal::read_engine_output(text, next);
  if (std::memcmp(&next, &heard, sizeof next) != 0 && is_an_engine()) {
    heard = next;
    record();
  }
  is_busy = false;
}

const Engine& said() { return heard; }

}  // namespace whyoom::engine
