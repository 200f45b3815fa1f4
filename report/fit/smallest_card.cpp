#include "report/fit/smallest_card.h"

#include <cmath>
#include <set>

#include "report/base/error.h"
#include "report/fit/margins.h"
#include "report/formats/phrases.h"

namespace whyoom::report::fit {
namespace {

constexpr int kMostRunsOfTensorFlow = 6;
constexpr double kNear = 1.07;  // bounds this close are not worth a run in between

int64_t rounded_up(double bytes, int64_t unit) {
  return static_cast<int64_t>(std::ceil(bytes / static_cast<double>(unit))) * unit;
}

int64_t scaled(int64_t bytes, double factor) {
  return rounded_up(static_cast<double>(bytes) * factor, 2 * kMiB);  // PyTorch's smallest block
}

int64_t between(int64_t low, int64_t high) {
  return scaled(low, std::sqrt(static_cast<double>(high) / static_cast<double>(low)));
}

int64_t just_below(int64_t card) {
  return std::min(card - kMiB,
                  rounded_up(static_cast<double>(card) * (100 - kPrecisionPercent) / 100, kMiB));
}

// TensorFlow leaves a fixed part of the card alone, and JAX a share of it. Gives the card on which
// such a pool could hold `bytes`, if the job has one.
std::optional<int64_t> card_for_pool(const Trial& trial, int64_t bytes) {
  for (const Process& process : trial.processes) {
    for (const Moment& moment : process.last) {
      for (const Pool& pool : moment.pools) {
        if (!moment.gpu || !pool.limit || *pool.limit <= 0 || *pool.limit >= trial.card) continue;
        if (pool.framework == Framework::kTensorFlow) {
          return scaled(bytes + tensorflow_reserve(bytes + tensorflow_reserve(0)), 1);
        }
        return scaled(bytes, static_cast<double>(trial.card) / static_cast<double>(*pool.limit));
      }
    }
  }
  return std::nullopt;
}

// TensorFlow 2.22 rounds its first block up to 2 MiB. If that passes its pool's limit, the limit
// stops counting. Most cards are like that, so the few on which the job has less room are avoided.
int64_t with_uneven_limit(int64_t free) {
  return (free - tensorflow_reserve(free)) % (2 * kMiB) == 0 ? free + kMiB : free;
}

}  // namespace

int64_t reserved_bytes(const Trial& trial) {
  std::map<Text, int64_t> by_card;
  for (const Process& process : trial.processes) {
    const auto taken = [](const Moment& at) {
      return at.live_bytes() + at.ledger.pool_unused.value_or(0);
    };
    for (size_t i = 0; i < process.peaks.size(); ++i) {
      if (process.peaks[i].gpu)
        by_card[process.peaks[i].uuid] += std::max(taken(process.peaks[i]), taken(process.last[i]));
    }
  }
  int64_t most = 0;
  for (const auto& [card, bytes] : by_card) most = std::max(most, bytes);
  return most;
}

int64_t least_possible(const Moment& peak) {
  int64_t bytes = 0;
  for (const Allocation& group : peak.allocations) {
    if (group.role != Role::kWorkspace) bytes += group.bytes;
  }
  return bytes;
}

// Fragmentation depends on the card, so a job may fail on one and run on a smaller one. Hence the
// search ends only with a failure just below the answer, whatever has failed before.
Smallest smallest_card(Runner& runner, const std::vector<std::string>& command,
                       const Trial& reference) {
  const int64_t live = reference.peak()->live_bytes();
  const std::optional<int64_t> by_limit = card_for_pool(reference, live);
  const int64_t floor =
      std::max(by_limit.value_or(least_possible(*reference.peak())) + runner.context(), kMiB);
  const int64_t likely = scaled(reserved_bytes(reference) + runner.context(), 1);
  const auto has_passed = [](const Trial& trial) {
    return trial.has_run() && trial.peak() != nullptr;
  };
  const bool is_tensorflow = tensorflow_pool(*reference.peak()) != nullptr;
  const int first_run = runner.runs();
  const auto run_on = [&](int64_t card) {
    if (is_tensorflow) card = with_uneven_limit(card - runner.context()) + runner.context();
    return runner.run(command, card, reference.reached, size_text(card) + " card");
  };

  // Upwards from the peak, to the first card on which it runs.
  Trial best = reference;
  std::set<int64_t> failed;
  double stride = is_tensorflow ? 1.1 : 1.03;
  int64_t card = scaled(by_limit.value_or(live) + runner.context(), 1.025);
  if (!by_limit) card = std::min(card, likely);
  while (card <= just_below(best.card)) {
    Trial trial = run_on(card);
    if (has_passed(trial)) {
      best = std::move(trial);
      break;
    }
    if (card > 2 * std::max(likely, floor) + 2048 * kMiB) require_sound(trial);
    failed.insert(card);
    if (!by_limit && card < likely) {
      card = likely <= scaled(card, kNear) ? likely : between(card, likely);
    } else {
      card = scaled(card, stride);
      stride = std::min(stride * stride, 2.0);
    }
  }
  if (best.card == kUnlimited) throw UserError("the job ran on an unlimited card, but on no other");

  // Then downwards. Even the floor may give way, as autotuners take more where there is more.
  int precision = kPrecisionPercent;
  for (double leap = 0.9;;) {
    const int64_t below = just_below(best.card);
    const auto above = failed.lower_bound(best.card);
    if (below < runner.context() + kMiB || failed.contains(below)) break;
    if (is_tensorflow && below < floor) break;  // there it would leave CUDA's libraries nothing
    // TensorFlow waits 10 s before each failure, and its need varies by more than we could find.
    if (is_tensorflow && runner.runs() - first_run >= kMostRunsOfTensorFlow) {
      const int64_t known = above != failed.begin() ? *std::prev(above) : live;
      precision = std::max(
          precision, static_cast<int>((100 * (best.card - known) + best.card - 1) / best.card));
      break;
    }
    const int64_t low = above != failed.begin() ? *std::prev(above)
                        : best.card >= floor    ? floor
                                                : std::max(scaled(best.card, leap *= leap), kMiB);
    card = best.card <= scaled(low, kNear) ? below : std::min(between(low, best.card), below);
    if (Trial trial = run_on(card); has_passed(trial)) {
      best = std::move(trial);
    } else {
      failed.insert(card);
    }
  }
  // Or the search would end on the card of the luckiest run.
  for (int tries = 0; is_tensorflow && tries < 2; ++tries) {
    if (Trial trial = run_on(tries == 0 ? best.card : scaled(best.card, kNear));
        has_passed(trial)) {
      precision += tries * 7;
      return {std::move(trial), precision};
    }
  }
  return {std::move(best), precision};
}

}  // namespace whyoom::report::fit
