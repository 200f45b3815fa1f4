// What `whyoom fit` says, whatever the format. docs/fit.md gives each field's meaning.
#pragma once

#include "report/fit/cache.h"
#include "report/fit/doubts.h"
#include "report/fit/growth.h"
#include "report/fit/margins.h"
#include "report/fit/search.h"
#include "report/fit/smallest_card.h"

namespace whyoom::report::fit {

struct Target {
  Gpu gpu;
  bool has_run = false;
  std::optional<uint32_t> filled_in_step{};  // if a run got that far
};

struct Searched {
  Range range;
  std::optional<int64_t> largest{};
  std::optional<int64_t> with_margin{};
};

enum class Suitability : uint8_t {
  kFits,
  kTight,  // without the margin
  kTooSmall,
};

struct Answer {
  int64_t needs = 0;
  int precision = 0;         // in percent
  int64_t context = 0;       // within that
  int64_t real_context = 0;  // to be added, where that is none
  int64_t buffers = 0;       // NCCL's, likewise
  int64_t recommended = 0;
  int64_t further_reserve = 0;  // that TensorFlow should leave free on a card of that size
  Moment peak;
  std::optional<int> rank;  // of the peak
  size_t gpu_count = 0;
  Stop stop = Stop::kEnded;
  uint32_t steps = 0;
  bool is_open_ended = false;  // nobody has said how long the job is
  std::string not_run;         // what part of the job, and why; empty if it was seen to its end
  std::optional<Cache> cache;
  journal::Engine engine{};
  int64_t engine_card = 0;  // on which it said that
  int runs = 0;
  std::optional<Growth> growth;
  std::optional<Holding> kept_by;  // of that growth
  std::vector<Doubt> doubts;
  std::vector<std::string> assumptions;
  std::optional<Target> target;
  std::optional<Searched> search;

  // Whether growth would fill such a simulated card within any likely length of a job.
  bool outgrows(int64_t card) const;
  bool fits_target() const {
    return !target ||
           (target->has_run && !target->filled_in_step && !outgrows(room_on(target->gpu)));
  }

  // The card of which `needs` speaks that leaves a job as much as this GPU would.
  int64_t room_on(const Gpu& gpu) const;
  Suitability verdict_on(const Gpu& gpu) const;
};

uint32_t steps_in(const Trial& trial);
bool is_open_ended(const Trial& trial);
std::string part_not_run(const Trial& trial, const Runner& runner, uint32_t steps);

// `reference` is the trial that decided how far to run.
Answer answer_from(const Trial& reference, const Smallest& smallest, const Runner& runner,
                   int64_t least_card);

std::string answer_text(const Answer& answer);
std::string answer_json(const Answer& answer);

}  // namespace whyoom::report::fit
