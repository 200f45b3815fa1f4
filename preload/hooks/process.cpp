// The life of the process: fork, exec, exit, its output, and the unloading of libraries.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "cupti/source.h"
#include "preload/cuda/driver_state.h"
#include "preload/ending.h"
#include "preload/engine.h"
#include "preload/error_stream.h"
#include "preload/hooks/call.h"
#include "preload/hooks/weak.h"
#include "preload/jax/adapter.h"
#include "preload/linker.h"
#include "preload/loader.h"
#include "preload/recorder.h"
#include "preload/sleep.h"
#include "preload/tensorflow/adapter.h"
#include "preload/thread_state.h"
#include "preload/torch/adapter.h"
#include "preload/unrecorded.h"

// X(function, handler). Python's os._exit, which ends every forked worker, runs no exit handler.
#define WHYOOM_PROCESS_HOOKS(X) \
  X(_exit, leave)               \
  X(_Exit, leave)               \
  X(dlclose, unload)            \
  X(dup2, duplicate)            \
  X(dup3, duplicate)            \
  X(freopen, reopen)            \
  X(freopen64, reopen)          \
  X(execv, replace_in_same)     \
  X(execve, replace_in_given)   \
  X(execvp, replace_in_same)    \
  X(execvpe, replace_in_given)  \
  X(posix_spawn, spawn)         \
  X(posix_spawnp, spawn)        \
  X(write, print)

namespace whyoom {
namespace {

Word leave(const Call& call) {
  record_exit(static_cast<int>(call.words[0]));
  return call.forward();
}

Word unload(const Call& call) {
  loader::unloading_begins();
  const Word result = call.forward();
  loader::unloading_ends();
  return result;
}

Word duplicate(const Call& call) {
  const Word result = call.forward();
  if (static_cast<int>(result) == STDERR_FILENO) error_stream::note_choice();
  return result;
}

Word reopen(const Call& call) {
  const Word result = call.forward();
  if (result == reinterpret_cast<Word>(stderr)) error_stream::note_choice();
  return result;
}

Word replace(const Call& call) {
  record_end(journal::End::kReplaced);
  const Word result = call.forward();
  record_end(journal::End::kNone);
  return result;
}

Word replace_in_same(const Call& call) {
  unrecorded::check(call.pointer<char* const>(1), environ);
  return replace(call);
}

Word replace_in_given(const Call& call) {
  unrecorded::check(call.pointer<char* const>(1), call.pointer<char* const>(2));
  return replace(call);
}

Word spawn(const Call& call) {
  unrecorded::check(call.pointer<char* const>(4), call.pointer<char* const>(5));
  return call.forward();
}

bool is_python = false;

// Afterwards, as only what was written is known to be readable.
Word print(const Call& call) {
  const auto descriptor = static_cast<int>(call.words[0]);
  if (!is_python || (descriptor != STDOUT_FILENO && descriptor != STDERR_FILENO))
    return call.forward();
  const Word result = call.forward();
  if (static_cast<ssize_t>(result) > 0) engine::hear({call.pointer<const char>(1), result});
  return result;
}

#define WHYOOM_DEFINITION(name, handler) void* next_##name = nullptr;
WHYOOM_PROCESS_HOOKS(WHYOOM_DEFINITION)

// Done at load time, as dlsym is not safe where these are called: after vfork, or in a handler.
void find_definitions() {
#define WHYOOM_FIND(name, handler) next_##name = find_symbol(RTLD_NEXT, #name);
  WHYOOM_PROCESS_HOOKS(WHYOOM_FIND)
}

// The child starts a recording of its own if it ever allocates.
void in_forked_child() {
  Recorder::forget_after_fork();
  error_stream::adopt_after_fork();
  cuda::DriverState::forget_after_fork();
  cupti::forget_after_fork();
  sleep::forget_after_fork();
  ThreadState::forget_all_after_fork();
  torch::Adapter::forget_after_fork();
  tensorflow::Adapter::forget_after_fork();
  jax::Adapter::forget_after_fork();
}

[[gnu::constructor]] void at_load() {
  find_definitions();
  unbind_weak_references();
  error_stream::begin();
  unrecorded::begin();
  is_python = find_symbol(RTLD_DEFAULT, "Py_IsInitialized") != nullptr;
  pthread_atfork(nullptr, nullptr, in_forked_child);
  // Registered this early, it runs after the job's own exit handlers.
  on_exit([](int status, void* /*unused*/) { record_exit(status); }, nullptr);
}

}  // namespace

// AddressSanitizer ends a program in which any library comes before its own, for fear of a second
// malloc. We have none. A program's own definition of this goes first.
extern "C" [[gnu::visibility("default"), gnu::no_sanitize_address]] const char* asan_options() asm(
    "__asan_default_options");
const char* asan_options() { return "verify_asan_link_order=0"; }

// Another library's constructor may call one of these before ours has run.
#define WHYOOM_EXPORT(name, handler)                                                      \
  [[gnu::visibility("default")]] Word hook_##name(Word a, Word b, Word c, Word d, Word e, \
                                                  Word f) asm(#name);                     \
  Word hook_##name(Word a, Word b, Word c, Word d, Word e, Word f) {                      \
    if (next_##name == nullptr) find_definitions();                                       \
    return handler({next_##name, {a, b, c, d, e, f}});                                    \
  }
WHYOOM_PROCESS_HOOKS(WHYOOM_EXPORT)

}  // namespace whyoom
