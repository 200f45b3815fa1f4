// The job must never notice the watcher: no SIGCHLD, no child for wait() to find, no fork handlers
// run and no copy of its address space. So a helper that ends without a signal starts the watcher,
// which its end then orphans.
#include "preload/watcher.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <vector>

#include "preload/thread_state.h"

namespace whyoom {
namespace {

constexpr size_t kStackBytes = 32 << 10;

// Shared by all three processes until the watcher has called exec.
struct Launch {
  const char* const* arguments;
  const char* const* environment;
  char* watcher_stack;
  int watcher = 0;
  bool failed = false;
};

// Runs `function` in a process that shares our memory, and waits until that ends or calls exec.
// Gives its pid, or less than zero. Before glibc 2.25, clone() would overwrite the calling thread's
// cached ids, after which the thread blocks on recursive mutexes that it holds.
int share_memory_with(int (*function)(void*), void* data, char* stack_top, int signal_at_end) {
  long result = SYS_clone;
  asm volatile(
      "syscall\n"
      "test %%eax, %%eax\n"
      "jnz 1f\n"
      "mov %[data], %%rdi\n"
      "call *%[function]\n"
      "mov %%eax, %%edi\n"
      "mov %[exit], %%eax\n"
      "syscall\n"
      "1:"
      : "+a"(result)
      : "D"(long{CLONE_VM | CLONE_VFORK | signal_at_end}),
        "S"(stack_top), [function] "b"(function), [data] "d"(data), [exit] "i"(SYS_exit)
      : "rcx", "r11", "memory", "cc");
  return static_cast<int>(result);
}

int become_watcher(void* data) {
  auto& launch = *static_cast<Launch*>(data);
  setsid();
  syscall(SYS_execve, launch.arguments[0], launch.arguments, launch.environment);
  launch.failed = true;
  return 1;
}

int run_helper(void* data) {
  auto& launch = *static_cast<Launch*>(data);
  launch.watcher = share_memory_with(become_watcher, data, launch.watcher_stack, SIGCHLD);
  return 0;
}

// Only what it needs to find NVML: LD_PRELOAD above all must not reach it.
std::vector<const char*> watcher_environment() {
  std::vector<const char*> kept;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("LD_LIBRARY_PATH=") || text.starts_with("WHYOOM_")) kept.push_back(*entry);
  }
  kept.push_back(nullptr);
  return kept;
}

std::string find_program() {
  LoadedObjects& objects = ThreadState::get().objects;

  const LoadedObject* self = objects.at(reinterpret_cast<void*>(&find_program));
  char library[PATH_MAX];
  if (self == nullptr || realpath(self->absolute_path().c_str(), library) == nullptr) return {};
  const std::string folder(library, std::string_view(library).rfind('/'));
  for (const char* relative : {"/../bin/whyoom", "/whyoom"}) {
    if (access((folder + relative).c_str(), X_OK) == 0) return folder + relative;
  }
  return {};
}

}  // namespace

bool adopts_orphans() {
  int is_subreaper = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
  return getpid() == 1 || is_subreaper != 0;
}

int start_watcher(const std::string& recording) {
  const std::string program = find_program();
  if (program.empty()) return 0;
  const char* const arguments[] = {program.c_str(), "watch", recording.c_str(), nullptr};
  std::vector<char> stacks(2 * kStackBytes);
  const std::vector<const char*> environment = watcher_environment();
  Launch launch{arguments, environment.data(), stacks.data() + kStackBytes};

  // The job's signal handlers must not run in processes that share its memory.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const int helper = share_memory_with(run_helper, &launch, stacks.data() + stacks.size(), 0);
  if (helper > 0) waitpid(helper, nullptr, __WCLONE);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return launch.failed || launch.watcher < 0 ? 0 : launch.watcher;
}

}  // namespace whyoom
