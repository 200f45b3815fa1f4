// The functions that XLA has compiled for TensorFlow. Nothing but its size tells the buffer for a
// function's temporaries from any other.
#pragma once

#include "preload/tensorflow/scopes.h"

namespace whyoom::tensorflow {

class Programs {
 public:
  explicit Programs(Graphs& graphs) : graphs_(graphs) {}

  // With a serialized HloProto, and the kernel that had it compiled.
  void add(Recorder& recorder, std::string_view proto, const KernelName& kernel,
           const Place& place);
  // Zero if no program's buffer has this size, or if it could be either of two.
  journal::Id with_buffer(uint64_t bytes, const KernelName& kernel, const Place& place);

 private:
  Graphs& graphs_;
  std::mutex mutex_;
  RecentMap<journal::Id, 8 << 10> by_size_;  // alone, and with the kernel
};

}  // namespace whyoom::tensorflow
