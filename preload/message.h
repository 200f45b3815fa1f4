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
  ~KeepErrno() { *place_ = saved_; }

 private:
  // To ask the C library would be a call into another part of memory, for every tensor.
  static int* find_place() {
    [[gnu::tls_model("initial-exec")]] static constinit thread_local int* place = nullptr;
    if (place == nullptr) [[unlikely]]
      place = &errno;
    return place;
  }

  int* place_ = find_place();
  int saved_ = *place_;
};

}  // namespace whyoom
