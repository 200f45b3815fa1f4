#include "preload/message.h"

#include <unistd.h>

#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace whyoom {

void say(const char* format, ...) {
  char line[2048] = "whyoom: ";
  size_t length = std::strlen(line);
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(line + length, sizeof line - length - 1, format, arguments);
  va_end(arguments);
  length = std::strlen(line);
  line[length++] = '\n';

  // If standard error is a pipe with no reader, or a file at its limit, our write must not raise
  // a signal in the job.
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  if (write(STDERR_FILENO, line, length) < 0 && (errno == EPIPE || errno == EFBIG)) {
    sigdelset(&signals, errno == EPIPE ? SIGXFSZ : SIGPIPE);
    const timespec no_wait{};
    sigtimedwait(&signals, nullptr, &no_wait);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace whyoom
