// What each process uses of each card. Processes that name one file in WHYOOM_SIM_STATE share their
// cards. A process that has ended holds nothing, however it ended.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <string>

#include "sim/settings.h"

namespace whyoom::sim {

struct Tenant {
  std::atomic<int> pid;  // zero: the row is free
  std::array<std::atomic<uint64_t>, kMaxDevices> bytes;
  std::array<std::atomic<int>, kMaxDevices> contexts;

  // A zombie has no program.
  bool is_alive() const {
    char first = 0;
    const int errno_before = errno;
    const bool alive =
        pid == getpid() ||
        (pid != 0 && (readlink(("/proc/" + std::to_string(pid) + "/exe").c_str(), &first, 1) >= 0 ||
                      errno == EACCES));
    errno = errno_before;
    return alive;
  }
};

class Tenants {
 public:
  static constexpr size_t kMost = 512;
  using Table = std::array<Tenant, kMost>;

  Tenants() {
    const int errno_before = errno;
    const char* path = std::getenv("WHYOOM_SIM_STATE");
    const int file =
        path != nullptr ? open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600) : -1;
    is_shared_ = file >= 0 && ftruncate(file, sizeof(Table)) == 0;
    table_ = static_cast<Table*>(mmap(nullptr, sizeof(Table), PROT_READ | PROT_WRITE,
                                      is_shared_ ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS,
                                      is_shared_ ? file : -1, 0));
    if (file >= 0) close(file);
    errno = errno_before;
  }

  bool is_shared() const { return is_shared_; }
  const Table& all() const { return *table_; }

  // Not thread-safe. A child of fork starts with nothing.
  Tenant& own() {
    if (own_ != nullptr && own_->pid == getpid()) return *own_;
    for (const bool only_ours : {true, false}) {  // a row from before an exec, or else a spare one
      for (Tenant& row : *table_) {
        int pid = row.pid;
        if ((only_ours ? pid != getpid() : row.is_alive()) ||
            !row.pid.compare_exchange_strong(pid, getpid()))
          continue;
        for (int card = 0; card < kMaxDevices; ++card) row.bytes[card] = row.contexts[card] = 0;
        return *(own_ = &row);
      }
    }
    std::abort();  // more processes than any machine with a GPU would run
  }

  uint64_t used(int card) const {
    uint64_t sum = unlisted_bytes();
    for (const Tenant& row : *table_) {
      if (row.pid == 0) break;
      if (const uint64_t bytes = row.bytes[card]; bytes != 0 && row.is_alive()) sum += bytes;
    }
    return sum;
  }

 private:
  Table* table_;
  bool is_shared_;
  Tenant* own_ = nullptr;
};

}  // namespace whyoom::sim
