#include "journal/process.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>

namespace whyoom::journal {
namespace {

// Leaves the last byte of `text` alone, as its terminator.
void read_text(const char* path, std::span<char> text) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  if (read(file, text.data(), text.size() - 1) < 0) text[0] = '\0';
  close(file);
}

// Zero if the process is gone or has ended, or there is no /proc.
uint64_t start_ticks(int pid) {
  char path[32];
  char stat[1024] = {};
  std::snprintf(path, sizeof path, "/proc/%d/stat", pid);
  read_text(path, stat);
  const char* name_end = std::strrchr(stat, ')');
  const auto field = [&](int number) {
    const char* at = name_end;
    for (int current = 2; at != nullptr && current < number; ++current)
      at = std::strchr(at + 1, ' ');
    return at != nullptr ? at + 1 : "0";
  };
  // A main thread that has left before the others shows as a zombie too.
  const bool ended = *field(3) == 'Z' && std::strtol(field(20), nullptr, 10) <= 1;
  return ended ? 0 : std::strtoull(field(22), nullptr, 10);
}

}  // namespace

uint64_t unix_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

Identity own_identity() {
  Identity identity{};
  identity.pid = getpid();
  identity.start_ticks = start_ticks(identity.pid);
  read_text("/proc/sys/kernel/random/boot_id", identity.boot_id);
  struct stat status {};
  if (stat("/proc/self/ns/pid", &status) == 0) identity.pid_namespace = status.st_ino;
  return identity;
}

bool is_alive(int pid) {
  if (pid <= 0) return false;
  const bool has_proc = start_ticks(getpid()) != 0;
  return has_proc ? start_ticks(pid) != 0 : kill(pid, 0) == 0;
}

bool is_from_here(const Identity& identity) {
  static const Identity here = own_identity();
  return identity.pid > 0 && identity.pid_namespace == here.pid_namespace &&
         std::memcmp(identity.boot_id, here.boot_id, sizeof here.boot_id) == 0;
}

bool is_running(const Identity& identity) {
  if (!is_from_here(identity)) return false;
  if (identity.start_ticks == 0) return is_alive(identity.pid);
  return start_ticks(identity.pid) == identity.start_ticks;
}

}  // namespace whyoom::journal
