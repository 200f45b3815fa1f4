// Follows a running job through its recordings' headers, and says when enough of it has been seen.
#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "journal/settling.h"

namespace whyoom::report::fit {

// How far to run. With nothing set: until memory repeats.
struct Horizon {
  bool to_end = false;
  uint32_t step = 0;         // to be reached, so one more than are finished
  uint64_t allocations = 0;  // for a job without steps
  size_t recordings = 0;     // as a job may run several programs in turn
  bool takes_every_turn = false;

  bool is_open() const { return !to_end && step == 0 && allocations == 0; }
};

enum class Stop : uint8_t {
  kEnded,
  kAsked,  // at the horizon
  kRepeats,
  kUnsettled,  // it grows or varies, and we have waited long enough
  kNoSteps,
  kReady,  // a server
};

class Pace {
 public:
  // With `covers`, a job whose memory has settled gets some more time, to show what follows.
  Pace(Horizon horizon, bool covers) : horizon_(horizon), covers_(covers) {}

  const Horizon& horizon() const { return horizon_; }
  bool has_settled() const { return has_settled_; }
  // Its memory grows with each token, but only up to a limit.
  void allow_generation() { generates_ = true; }

  // Takes every recording so far, in the same order each time.
  std::optional<Stop> update(const std::vector<journal::Header>& headers);

  // Where another run has to get, to have done as much as this one.
  const Horizon& reached() const { return reached_; }

 private:
  using Clock = std::chrono::steady_clock;

  // A process, when its memory last rose.
  struct Mark {
    uint64_t bytes = 0;
    bool trains = false;
    uint32_t round = 0;
    uint32_t first_round = 0;  // of its training, or else of its run
    uint64_t allocations = 0;
    Clock::time_point time;
    Clock::time_point began = Clock::now();  // its second step, or else its first allocation
    bool has_stepped = false;
    uint64_t counted = 0;  // allocations, when many had last been made
    Clock::time_point allocated;
  };

  void follow(const journal::Header& header, Mark& mark);
  std::optional<Stop> judge(const journal::Header& header, const Mark& mark) const;
  bool has_waited_enough(uint32_t step);

  Horizon horizon_;
  bool covers_;
  bool generates_ = false;
  bool has_settled_ = false;
  std::optional<Clock::time_point> settled_at_;  // unless there has been a new peak since
  Horizon reached_;
  std::vector<Mark> marks_;
};

}  // namespace whyoom::report::fit
