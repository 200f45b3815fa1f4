#pragma once

#include <array>
#include <string_view>

#include "preload/loaded_objects.h"
#include "preload/recorder.h"

namespace whyoom {

// The calling thread's native frames, without ours, as far out as the Python interpreter.
// A full unwind, so it is for driver blocks and failures, not for every tensor.
class NativeStack {
 public:
  explicit NativeStack(LoadedObjects& objects);

  // By the start of the library's file name.
  bool passes_through(std::string_view library) const;

  // The file name of the library that made the call, past CUDA itself. Empty if unknown.
  std::string_view caller() const;

  // The paths of the libraries that it passes through, innermost first.
  std::vector<std::string> libraries() const;

  // Interns the frames inside `outer`, the Python stack, and returns the innermost.
  journal::Id intern(Recorder& recorder, journal::Id outer) const;

 private:
  LoadedObjects& objects_;
  std::array<const void*, 256> frames_{};
  size_t size_ = 0;
};

}  // namespace whyoom
