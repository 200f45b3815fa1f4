// TensorFlow's allocators, and which of them are recorded.
#pragma once

#include <mutex>
#include <unordered_map>

#include "preload/recorder.h"
#include "preload/tensorflow/library.h"

namespace whyoom::tensorflow {

struct KnownPool {
  Recorder* recorder;
  Allocator allocator;
  Pool pool;

  // Brings the journal's figures up to date, and returns them.
  PoolFigures update() const;
  void add(uint64_t address, uint64_t bytes, const journal::Tag& tag) const;
};

class Pools {
 public:
  // `address` is what it has just given out, or zero if it refused. This may start the recording.
  std::optional<KnownPool> of(Allocator allocator, uint64_t address);
  // By the allocator's name, or else the GPU's pool with the most in use.
  std::optional<KnownPool> named_in(std::string_view message);
  bool has_gpu_pool() const { return has_gpu_pool_; }

 private:
  struct Entry {
    std::string name;
    bool is_wanted = false;  // enough to start a recording for
    bool is_met = false;
    std::optional<KnownPool> known;
  };

  std::mutex mutex_;  // taken before the journal's
  std::unordered_map<const void*, Entry> entries_;
  std::atomic<bool> has_gpu_pool_ = false;
};

}  // namespace whyoom::tensorflow
