#include "report/fit/pace.h"

#include <algorithm>
#include <span>
#include <tuple>

#include "journal/process.h"

namespace whyoom::report::fit {
namespace {

using namespace std::chrono_literals;
using journal::Header;

struct Patience {
  uint32_t growing;  // steps over which new peaks keep coming
  uint32_t most;
};
constexpr Patience kTraining{40, 300};
constexpr Patience kVaryingBatches{300, 300};
// Its steps are single calls of a model, which may be tokens, or come before the training.
constexpr Patience kInference{2000, 2000};

// For jobs whose steps are slow.
constexpr uint32_t kFewestQuiet = 3;
constexpr uint32_t kFewestSteps = 9;
constexpr auto kQuietTime = 20s;
constexpr auto kMostTime = 60s;

std::span<const journal::Device> gpus_of(const Header& header) {
  return {header.devices, journal::kMaxGpus};
}

uint64_t footprint(const Header& header) {
  uint64_t bytes = 0;
  for (const journal::Device& device : gpus_of(header)) {
    if (device.used == 0) continue;
    bytes += std::max(device.history.step_peak, device.history.largest_finished_peak);
  }
  return bytes;
}

// XLA may try out kernels for minutes, with many allocations and no step.
bool may_tune_kernels(const Header& header) {
  return std::ranges::any_of(gpus_of(header), [](const journal::Device& device) {
    return std::ranges::any_of(device.pools, [](const journal::Pool& pool) {
      return pool.framework == journal::Framework::kJax ||
             pool.framework == journal::Framework::kTensorFlow;
    });
  });
}

// A job with an optimizer for each parameter takes many steps in one backward pass.
uint32_t round_of(const Header& header) {
  return header.loop.pass != 0 ? std::min(header.step, header.loop.pass + 1) : header.step;
}

}  // namespace

void Pace::follow(const Header& header, Mark& mark) {
  constexpr uint64_t kNoticeable = 1000;  // as a divisor
  if (header.step > 1 && !mark.has_stepped) mark.began = Clock::now();
  mark.has_stepped = header.step > 1;
  constexpr uint64_t kMany = 200;  // more than tuning a kernel takes at once
  if (header.allocations() >= mark.counted + kMany)
    std::tie(mark.counted, mark.allocated) = std::pair(header.allocations(), Clock::now());
  const uint64_t bytes = footprint(header);
  const bool trains = journal::trains(header.loop);
  if (bytes <= mark.bytes + mark.bytes / kNoticeable && trains == mark.trains) return;
  // What comes after a settled part is judged on its own.
  if (settled_at_) mark.began = Clock::now();
  if (mark.bytes == 0 || trains != mark.trains || settled_at_) mark.first_round = round_of(header);
  settled_at_.reset();
  mark.bytes = bytes;
  mark.trains = trains;
  mark.round = round_of(header);
  mark.allocations = header.allocations();
  mark.time = Clock::now();
}

std::optional<Stop> Pace::judge(const Header& header, const Mark& mark) const {
  const Patience patience = !mark.trains               ? kInference
                            : inputs_vary(header.loop) ? kVaryingBatches
                                                       : kTraining;
  const uint32_t round = round_of(header);
  const uint32_t quiet = round - std::min(mark.round, round);
  const auto quiet_time = Clock::now() - mark.time;
  const auto time = Clock::now() - mark.began;
  if (quiet >= journal::steps_to_settle(header.loop) ||
      (quiet >= kFewestQuiet && quiet_time >= kQuietTime))
    return Stop::kRepeats;
  const uint32_t rounds = round - std::min(mark.first_round, round);
  if (generates_ && !mark.trains
          ? time >= 10 * kMostTime
          : mark.round - mark.first_round >= patience.growing || rounds >= patience.most ||
                (rounds + 1 >= kFewestSteps && time >= kMostTime))
    return Stop::kUnsettled;
  // Gradients may be accumulated for long before an optimizer makes its state.
  constexpr uint64_t kRepetitions = 10;
  // One that allocates nothing now may be compiling, with all of its work to come.
  if (!has_settled_ && Clock::now() - mark.allocated > 2s && quiet_time < 3 * kMostTime)
    return std::nullopt;
  const bool may_step_later = header.loop.optimizer != 0 || may_tune_kernels(header);
  const bool is_looping = has_settled_
                              ? quiet_time >= kMostTime
                              : header.allocations() > kRepetitions * mark.allocations &&
                                    quiet_time >= (may_step_later ? 5 * kMostTime : kQuietTime);
  return is_looping ? std::optional(Stop::kNoSteps) : std::nullopt;
}

// A job that steps quickly has had its chance sooner than one that validates or is slow.
bool Pace::has_waited_enough(uint32_t step) {
  constexpr uint32_t kManySteps = 100;
  constexpr uint32_t kMostSteps = 5000;
  has_settled_ = true;
  if (!settled_at_) settled_at_ = Clock::now();
  const auto waited = Clock::now() - *settled_at_;
  const uint32_t steps = step - std::min(reached_.step, step);
  return steps >= kMostSteps || waited >= (steps >= kManySteps ? kQuietTime : 2 * kMostTime);
}

std::optional<Stop> Pace::update(const std::vector<Header>& headers) {
  if (horizon_.to_end) return std::nullopt;
  marks_.resize(headers.size());
  std::vector<size_t> leaders;
  for (size_t i = 0; i < headers.size(); ++i) {
    const Header& header = headers[i];
    if (header.end != journal::End::kNone || footprint(header) == 0 ||
        !journal::is_running(header.identity))
      continue;
    follow(header, marks_[i]);
    leaders.push_back(i);
  }
  // A helper that only holds memory must not keep the job going.
  const auto is_helper = [&](size_t i) {
    return headers[i].step <= 1 && headers[i].rank < 0 && !marks_[i].trains;
  };
  if (!std::ranges::all_of(leaders, is_helper)) std::erase_if(leaders, is_helper);
  if (leaders.empty() || headers.size() < horizon_.recordings) return std::nullopt;

  Stop stop = horizon_.is_open() ? Stop::kRepeats : Stop::kAsked;
  Horizon reached{false, UINT32_MAX, UINT64_MAX, headers.size()};
  for (const size_t i : leaders) {
    const Header& header = headers[i];
    if (header.step < horizon_.step || header.allocations() < horizon_.allocations)
      return std::nullopt;
    if (horizon_.is_open()) {
      const std::optional<Stop> own = judge(header, marks_[i]);
      if (!own) return std::nullopt;
      stop = std::max(stop, *own);
    }
    reached.step = std::min(reached.step, header.step);
    reached.allocations = std::min(reached.allocations, header.allocations());
  }
  if (stop != Stop::kNoSteps) reached.allocations = 0;
  if (!settled_at_) reached_ = horizon_.allocations != 0 ? horizon_ : reached;
  if (covers_ && stop == Stop::kRepeats && !has_waited_enough(reached.step)) return std::nullopt;
  return stop;
}

}  // namespace whyoom::report::fit
