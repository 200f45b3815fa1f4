// fact-probe FACT: measures something about the driver that whyoom assumes, and says what it found.
// fact-probe list: the facts.
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>

#include "check/probes/driver.h"

namespace whyoom::check {
namespace {

int64_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  CALL(cuMemGetInfo, &free, &total);
  return static_cast<int64_t>(free);
}

bool rounding() {
  for (const size_t bytes : {size_t{1}, size_t{1}, kMiB + 1, 3 * kMiB}) {
    const int64_t before = free_bytes();
    allocate(bytes);
    std::printf("%zu B took %ld KiB; ", bytes, (before - free_bytes()) / 1024);
  }
  std::puts("any excess counts as context");
  return true;
}

bool query_in_capture() {
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  CALL(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  // As PyTorch allocates during a capture. whyoom then asks what is free.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  CALL(cuThreadExchangeStreamCaptureMode, &mode);
  allocate(4 * kMiB);
  CALL(cuThreadExchangeStreamCaptureMode, &mode);
  CALL(cuStreamEndCapture, stream, &graph);
  std::puts("the capture stays valid");
  return true;
}

bool after_fork() {
  if (fork() == 0) {
    alarm(10);
    CUdeviceptr address = 0;
    std::printf("its allocation gave status %d\n", TRY(cuMemAlloc, &address, kMiB));
    std::fflush(stdout);
    _exit(0);
  }
  int status = 0;
  return wait(&status) > 0 && status == 0;
}

bool call_cost() {
  constexpr int kCalls = 200'000;
  const auto query =
      reinterpret_cast<decltype(&cuStreamQuery)>(find_function("cuStreamQuery", "cuStreamQuery"));
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCalls; ++i) query(nullptr);
  std::printf("%ld ns\n",
              std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count() / kCalls);
  return true;
}

bool sharing() {
  int has_mps = 0;
  int is_integrated = 0;
  TRY(cuDeviceGetAttribute, &has_mps, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 0);
  CALL(cuDeviceGetAttribute, &is_integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED, 0);
  const char* limit = std::getenv("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT");
  std::printf("MPS is %s, with limit %s; the card has %s\n", has_mps != 0 ? "on" : "off",
              limit != nullptr ? limit : "none",
              is_integrated != 0 ? "the host's memory" : "its own memory");
  return true;
}

constexpr std::pair<std::string_view, bool (*)()> kFacts[] = {
    {"rounding of blocks", rounding},    {"an allocation during a capture", query_in_capture},
    {"a child of fork", after_fork},     {"a watched call with no callback", call_cost},
    {"how the card is shared", sharing},
};

int probe(std::string_view wanted) {
  for (const auto& [name, measure] : kFacts) {
    if (wanted == "list") std::puts(name.data());
    if (wanted != name) continue;
    enter_primary_context();
    return measure() ? 0 : kMisbehaved;
  }
  return wanted == "list" ? 0 : kMisbehaved;
}

}  // namespace
}  // namespace whyoom::check

int main(int argc, char** argv) {
  return argc > 1 ? whyoom::check::probe(argv[1]) : whyoom::check::kMisbehaved;
}
