// Counts steps. One ends with an optimizer step; in a job with no optimizer, at the next call of
// an outermost module that this step has called already.
#pragma once

#include <atomic>
#include <vector>

#include "journal/writer.h"

namespace whyoom {

// The functions that take the journal rely on its lock.
class Steps {
 public:
  void note_optimizer() { has_optimizer_ = true; }
  bool has_optimizer() const { return has_optimizer_; }

  // Forward or backward has run, so the next optimizer belongs to a new step.
  void note_work() { worked_.store(true, std::memory_order_relaxed); }

  // Returns whether this optimizer is new to us.
  bool begin_optimizer(journal::Writer& journal, const void* optimizer);
  void finish_optimizer(journal::Writer& journal);

  void repeat_model(journal::Writer& journal);

 private:
  std::atomic<bool> has_optimizer_ = false;
  std::atomic<bool> worked_ = true;
  std::vector<const void*> stepped_together_;
  std::array<const void*, 8> recent_optimizers_{};
  uint32_t step_of_last_optimizer_ = 0;
  uint64_t start_clock_ = 0;
  uint64_t ooms_at_start_ = 0;
};

}  // namespace whyoom
