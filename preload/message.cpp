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

  // If nobody reads standard error any more, our write must not raise SIGPIPE in the job.
  sigset_t broken_pipe;
  sigset_t before;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  if (write(STDERR_FILENO, line, length) < 0 && errno == EPIPE) {
    const timespec no_wait{};
    sigtimedwait(&broken_pipe, nullptr, &no_wait);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace whyoom
