// A plain CUDA program with one scenario for each test. A comment such as `// @name` marks a line
// that a test expects in a report.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr size_t kMiB = 1 << 20;
constexpr size_t kTooMuch = size_t{1} << 40;

[[gnu::always_inline]] inline void* take(size_t bytes) {
  void* block = nullptr;
  return cudaMalloc(&block, bytes) == cudaSuccess ? block : nullptr;  // @take
}

[[gnu::noinline]] bool load_volume() {
  return take(10 * kMiB) != nullptr;  // @volume
}

[[gnu::noinline]] bool make_grid() {
  CUdeviceptr grid = 0;
  return cuMemAlloc(&grid, 3 * kMiB) == CUDA_SUCCESS;  // @grid
}

[[gnu::noinline]] bool overflow() {
  return take(kTooMuch) == nullptr;  // @overflow
}

int fail() {
  for (int i = 0; i < 2; ++i) load_volume();
  make_grid();
  cudaFree(take(5 * kMiB));
  overflow();
  std::fputs("the job's own message\n", stderr);
  return 1;
}

// Prints everything that a hook might disturb.
int state() {
  static volatile sig_atomic_t child_signals = 0;
  std::signal(SIGCHLD, [](int) { child_signals = 1; });
  cudaSetDevice(0);
  const int descriptor_before = dup(0);
  close(descriptor_before);
  errno = EDOM;
  char* block = static_cast<char*>(take(kMiB));
  std::printf("errno %d\n", errno);
  overflow();
  std::printf("errno %d error %d\n", errno, cudaGetLastError());
  std::printf("bad free %d\n", cudaFree(block + 1));
  std::printf("empty %d\n", cudaFree(take(0)));
  usleep(200'000);
  std::printf("descriptors %d\n", dup(0) - descriptor_before);
  std::printf("children %d signals %d\n", waitpid(-1, nullptr, WNOHANG | __WALL), child_signals);
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    const bool is_own = line.starts_with("Sig") && !line.starts_with("SigQ");
    if (is_own || line.starts_with("Threads")) std::puts(line.c_str());
  }
  return 7;
}

// Eight threads churn, and each ends up keeping a block of as many MiB as its number.
int threads() {
  std::vector<std::jthread> workers;
  for (size_t number = 1; number <= 8; ++number) {
    workers.emplace_back([number] {
      for (int i = 0; i < 500; ++i) cudaFree(take(4096));
      take(number * kMiB);
    });
  }
  return 0;
}

// Forks while another thread is in the hooks. Each child has a recording of its own.
int forks() {
  void* inherited = take(4 * kMiB);
  std::atomic<bool> stop = false;
  const std::jthread busy([&] {
    while (!stop) cudaFree(take(4096));
  });
  int failures = 0;
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      cudaFree(inherited);
      _exit(take(kMiB) != nullptr ? 0 : 1);
    }
    int status = 0;
    waitpid(child, &status, 0);
    failures += status != 0 ? 1 : 0;
  }
  stop = true;
  return failures;
}

int replace(const char* program, const char* scenario) {
  take(6 * kMiB);
  char* const missing[] = {const_cast<char*>("/no/such/program"), nullptr};
  execv(missing[0], missing);
  char* const again[] = {const_cast<char*>(program), const_cast<char*>(scenario), nullptr};
  return execv(program, again);
}

// Tells how many blocks it has, until it is killed.
int grow() {
  for (int count = 1; take(4096) != nullptr; ++count) {
    std::printf("%d\n", count);
    std::fflush(stdout);
  }
  return pause();
}

int churn(int rounds) {
  for (int i = 0; i < rounds; ++i) {
    void* block = take(4096 + i);  // a new peak each time
    if (i % 100 == 0) overflow();
    cudaFree(block);
  }
  return 0;
}

int devices() {
  for (const int device : {0, 2}) {
    cudaSetDevice(device);
    take((device + 1) * kMiB);
  }
  return overflow() ? 1 : 0;
}

int small_file_limit() {
  const rlimit limit{192 << 10, 192 << 10};
  setrlimit(RLIMIT_FSIZE, &limit);
  for (int i = 0; i < 2000; ++i) take(4096);
  return overflow() ? 1 : 0;
}

// Waits after the failure until its input is closed.
int hang(int exit_code) {
  fail();
  std::getchar();
  return exit_code;
}

int unmodelled() {
  void* block = nullptr;
  return cudaIpcOpenMemHandle(&block, {}, 0) == cudaErrorNotSupported ? 1 : 0;
}

}  // namespace

int main(int argc, char** argv) {
  static char** arguments = argv;
  const std::map<std::string, int (*)()> scenarios = {
      {"fail", fail},
      {"state", state},
      {"threads", threads},
      {"forks", forks},
      {"grow", grow},
      {"devices", devices},
      {"small-file-limit", small_file_limit},
      {"unmodelled", unmodelled},
      {"succeed", [] { return load_volume() ? 0 : 1; }},
      {"crash", [] { return load_volume() ? 5 : 0; }},
      {"retry", [] { return overflow() && load_volume() ? 0 : 1; }},
      {"abort", [] { return fail() != 0 ? std::raise(SIGABRT) : 0; }},
      {"hard-exit", []() -> int { _exit(fail() + 2); }},
      {"hang", [] { return hang(std::atoi(arguments[2])); }},
      {"at-exit", [] { return std::atexit([] { _exit(fail()); }); }},
      {"chdir", [] { return chdir("/") + fail(); }},
      {"exec", [] { return replace(arguments[0], arguments[2]); }},
      {"churn", [] { return churn(std::atoi(arguments[2])); }},
  };
  const auto scenario = argc > 1 ? scenarios.find(argv[1]) : scenarios.end();
  return scenario != scenarios.end() ? scenario->second() : 2;
}
