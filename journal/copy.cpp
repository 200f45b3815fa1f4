#include "journal/copy.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "journal/format.h"
#include "journal/process.h"

namespace whyoom::journal {
namespace {

// From the start, so that the header claims no chunk that the copy lacks.
bool pour(int from, int to) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0) limit.rlim_cur = RLIM_INFINITY;
  char buffer[8 << 10];
  for (off_t done = 0;;) {
    const ssize_t got = pread(from, buffer, sizeof buffer, done);
    if (got == 0) return true;
    errno = got < 0 ? errno : EFBIG;
    const bool may_write = got > 0 && static_cast<rlim_t>(done + got) <= limit.rlim_cur;
    const ssize_t written = may_write ? write(to, buffer, got) : -1;
    if (written < 0 && errno != EINTR) return false;
    done += written > 0 ? written : 0;
  }
}

}  // namespace

bool copy_out(const char* live, const char* destination) {
  char partial[sizeof(Header::destination) + 32];
  std::snprintf(partial, sizeof partial, "%s.%d.part", destination, getpid());
  const int from = open(live, O_RDONLY | O_CLOEXEC);
  if (from < 0) return false;
  const uint64_t now = unix_nanoseconds();
  const int to = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  bool is_done = to >= 0 && pour(from, to) &&
                 pwrite(to, &now, sizeof now, offsetof(Header, copied)) == sizeof now;
  // A network file system may report a full quota only at the close.
  is_done = to >= 0 && close(to) == 0 && is_done && rename(partial, destination) == 0;
  const int error = errno;
  if (!is_done) unlink(partial);
  close(from);
  errno = error;
  return is_done;
}

}  // namespace whyoom::journal
