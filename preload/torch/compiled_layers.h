// The layer that each line of torch.compile's generated code works for. That code calls no module,
// but the graph that it came from remembers which one made each node.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "preload/python/frame.h"
#include "preload/torch/modules.h"

namespace whyoom::torch {

struct GeneratedLine {
  uint64_t file = 0;  // a hash of its name; zero if no generated code is running
  int line = 0;
  journal::Id running = 0;  // the layer that called it

  static GeneratedLine of(python::Frame frame, journal::Id running);
};

class CompiledLayers {
 public:
  // These two need no GIL.
  std::optional<journal::Id> layer_at(const GeneratedLine& place, Recorder& recorder);
  // True only for the first few calls about a file that has not been read.
  bool wants_reading(const GeneratedLine& place);

  // With the GIL: reads the generated code that this thread is in, if that is wanted.
  bool read_running_code(Modules& modules, Recorder& recorder);

 private:
  struct Target {
    journal::Id traced;
    // Its name within the layer that called the code, since equal layers share compiled code.
    std::optional<std::string> within;
  };
  struct File {
    journal::Id first_caller = 0;
    int requests = 0;
    bool is_read = false;
    std::map<int, Target> lines;
  };

  std::mutex mutex_;
  std::unordered_map<uint64_t, File> files_;
};

}  // namespace whyoom::torch
