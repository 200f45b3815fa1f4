#include "preload/thread_state.h"

#include <pthread.h>

#include <mutex>

namespace whyoom {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState* current = nullptr;

// Trivially destructible, like all our globals: hooks still run while the process exits.
std::mutex spares_mutex;
ThreadState* spares = nullptr;
pthread_key_t end_of_thread;
bool has_key = false;

void give_back(void* /*value*/) {
  ThreadState* state = std::exchange(current, nullptr);
  if (state == nullptr) return;
  state->activity = {};
  state->operators.leave_stack();
  const std::lock_guard lock(spares_mutex);
  state->next_spare = std::exchange(spares, state);
}

WHYOOM_RARE ThreadState* take() {
  const std::lock_guard lock(spares_mutex);
  if (!has_key) has_key = pthread_key_create(&end_of_thread, give_back) == 0;
  ThreadState* state =
      spares != nullptr ? std::exchange(spares, spares->next_spare) : new ThreadState;
  if (has_key) pthread_setspecific(end_of_thread, state);
  return state;
}

}  // namespace

ThreadState& ThreadState::get() {
  if (current == nullptr) current = take();
  return *current;
}

bool ThreadState::is_in_optimizer_step() {
  return current != nullptr && current->activity.in_optimizer_step;
}

// The old states leak: their ids belong to the parent's recording, and a hook may be using one.
void ThreadState::forget_all_after_fork() {
  new (&spares_mutex) std::mutex;
  spares = nullptr;
  current = nullptr;
}

}  // namespace whyoom
