// A device's memory over the whole run, in fixed space: the highest and the lowest point of each
// period. When the space is full, neighbours merge and periods become twice as long.
#pragma once

#include <span>

#include "journal/format.h"
#include "journal/hot_path.h"

namespace whyoom::journal {

class Timeline {
 public:
  bool has_space() const { return !periods_.empty(); }
  void use(std::span<Period> space) { periods_ = space.first(space.size() / 2 * 2); }

  // `take` gives the present Sample. It is called only if that is to be kept.
  template <typename Take>
  void rose(uint64_t live, Take take) {
    if (!has_space()) return;
    if (left_ == 0) {
      rarely([&] { begin_period(take()); });
    } else if (live > high_) [[unlikely]] {
      store(periods_[used_ - 1].high, take());
      high_ = live;
    }
    --left_;
  }

  template <typename Take>
  void fell(uint64_t live, Take take) {
    if (live >= low_) [[likely]]
      return;
    store(periods_[used_ - 1].low, take());
    low_ = live;
  }

 private:
  static void store(Sample& place, Sample sample);
  void begin_period(const Sample& first);
  void merge_neighbours();

  std::span<Period> periods_;
  size_t used_ = 0;
  uint64_t length_ = 1;  // of a period, in allocations
  uint64_t left_ = 0;    // of the newest period
  uint64_t high_ = 0;
  uint64_t low_ = 0;  // zero while there is no period
};

}  // namespace whyoom::journal
