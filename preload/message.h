#pragma once

#include <cerrno>

namespace whyoom {

// Writes one line to standard error.
[[gnu::format(printf, 1, 2)]] void say(const char* format, ...);

// Every hook leaves errno as the real call left it.
class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

}  // namespace whyoom
