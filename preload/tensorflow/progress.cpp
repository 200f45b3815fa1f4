#include "preload/tensorflow/progress.h"

#include <algorithm>

#include "preload/tensorflow/variables.h"

namespace whyoom::tensorflow {

using journal::mix;
using journal::Phase;

void Progress::model_called(journal::Writer& journal, uint64_t model) {
  constexpr size_t kMostModels = 64;
  if (std::ranges::find(called_, model) != called_.end()) {
    steps_.repeat_model(journal);
    called_.clear();
  }
  if (called_.size() == kMostModels) called_.erase(called_.begin());
  called_.push_back(model);
}

void Progress::call_begins(journal::Writer& journal, const CallScope& call, uint64_t what) {
  const Observer::Seen& seen = call.seen;
  if (seen.has_optimizer) note_optimizer();
  // An eager optimizer is many calls, and only the first one after it shows that it is done.
  if (!seen.has_optimizer && seen.site.phase != Phase::kOptimizer && seen.site.stack != 0 &&
      std::exchange(is_in_eager_step_, false)) {
    steps_.finish_optimizer(journal);
  }
  if (steps_.has_optimizer() || seen.site.phase == Phase::kBackward || seen.site.makes_variable())
    return;
  if (seen.model == nullptr) {
    if (call.graph != 0) model_called(journal, mix(call.graph, what));
    return;
  }
  const auto model = reinterpret_cast<uintptr_t>(seen.model);
  const uint64_t op = key_of(mix(seen.site.stack, seen.site.layer), call.name);
  const uint64_t key = mix(model, seen.model_stack);
  const uint64_t* opening = openings_.find(key);
  if (opening == nullptr || *opening == op) model_called(journal, model);
  if (opening == nullptr) openings_.put(key, op);
}

void Progress::call_ended(journal::Writer& journal, const CallScope& call, bool has_stepped,
                          bool failed) {
  if (failed) {
    if (call.seen.has_optimizer) is_in_eager_step_ = false;
  } else if (call.seen.site.phase == Phase::kOptimizer) {
    is_in_eager_step_ |= call.graph != 0 || kind_of_kernel(call.name) != KernelKind::kPlain;
  } else if (has_stepped) {
    steps_.finish_optimizer(journal);
  }
}

}  // namespace whyoom::tensorflow
