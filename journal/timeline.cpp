#include "journal/timeline.h"

#include <utility>

namespace whyoom::journal {

void Timeline::store(Sample& place, Sample sample) {
  const uint64_t allocations = std::exchange(sample.allocations, 0);
  publish(place.allocations, uint64_t{0});
  std::atomic_signal_fence(std::memory_order_seq_cst);
  place = sample;
  publish(place.allocations, allocations);
}

void Timeline::begin_period(const Sample& first) {
  if (used_ == periods_.size()) merge_neighbours();
  Period& period = periods_[used_++];
  store(period.high, first);
  store(period.low, first);
  high_ = low_ = first.live();
  left_ = length_;
}

// A kill in the middle of this leaves some samples twice, and the reader drops repeats.
void Timeline::merge_neighbours() {
  used_ /= 2;
  length_ *= 2;
  for (size_t i = 0; i < used_; ++i) {
    const Period& earlier = periods_[2 * i];
    const Period& later = periods_[2 * i + 1];
    store(periods_[i].high, later.high.live() > earlier.high.live() ? later.high : earlier.high);
    store(periods_[i].low, later.low.live() < earlier.low.live() ? later.low : earlier.low);
  }
  for (Period& vacant : periods_.subspan(used_)) {
    publish(vacant.high.allocations, uint64_t{0});
    publish(vacant.low.allocations, uint64_t{0});
  }
}

}  // namespace whyoom::journal
