// The calls that are under way. A kernel may run on any thread and knows only its own name, so that
// name is how it is matched with the call that it runs for.
#pragma once

#include "preload/tensorflow/scopes.h"

namespace whyoom::tensorflow {

class Calls {
 public:
  explicit Calls(Graphs& graphs) : graphs_(graphs) {}

  // Gives it its serial.
  void begin(CallScope& call);
  void end(const CallScope& call);
  uint64_t newest_serial();

  // `own` is the call that this thread is in, if any.
  Place place_of(const KernelName& kernel, const CallScope* own);
  // For work outside any kernel, on a thread of TensorFlow's.
  Place place_of_only_call();

 private:
  // A copy, so that a call which never returns, as in a thread that is cancelled, does no harm.
  struct Open {
    Site site;
    uint64_t name_key;
    Graph graph;
    uint64_t serial;
  };

  static Open copy_of(const CallScope& call);
  std::optional<Site> site_in(const Open& call, const KernelName& kernel);
  Place guess(const KernelName& kernel, const Open* only);

  Graphs& graphs_;
  std::mutex mutex_;  // taken before that of the graphs
  std::vector<Open> open_;
  uint64_t newest_serial_ = 0;
};

// Whether a kernel of this type copies a tensor between devices.
bool is_transfer(std::string_view type);

}  // namespace whyoom::tensorflow
