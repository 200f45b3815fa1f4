// Tells from a TensorFlow job's calls when a step has ended.
#pragma once

#include "preload/steps.h"
#include "preload/tensorflow/scopes.h"

namespace whyoom::tensorflow {

// The functions that take the journal rely on its lock.
class Progress {
 public:
  void note_optimizer() { steps_.note_optimizer(); }

  // `what` tells apart the different things that one graph can be asked for.
  void call_begins(journal::Writer& journal, const CallScope& call, uint64_t what);
  void call_ended(journal::Writer& journal, const CallScope& call, bool has_stepped, bool failed);

 private:
  void model_called(journal::Writer& journal, uint64_t model);

  Steps steps_;
  bool is_in_eager_step_ = false;
  std::vector<uint64_t> called_;        // in this step
  RecentMap<uint64_t, 1024> openings_;  // a model's first operator, by the model and its caller
};

}  // namespace whyoom::tensorflow
