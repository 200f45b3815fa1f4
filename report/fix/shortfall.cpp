#include "report/fix/shortfall.h"

#include <fmt/format.h>

#include <set>

#include "report/fit/margins.h"
#include "report/formats/phrases.h"

namespace whyoom::report::fix {
namespace {

std::string what_would_do(const Outcome& nearest, const Answer& answer) {
  const int64_t need = std::max(nearest.need, nearest.reserved) + nearest.buffers;
  const auto with_margin = [](int64_t bytes) { return bytes * (100 + fit::kMarginPercent) / 100; };
  const auto card = std::ranges::find_if(known_gpus(), [&](const Gpu& gpu) {
    return gpu.bytes > answer.gpu.bytes && gpu.bytes >= with_margin(need + gpu.context);
  });
  std::string text =
      fmt::format("{} card of {}{}.", answer.changes.empty() ? "A" : "With these changes, a",
                  size_text(with_margin(need + fit::kRealContext)),
                  card != known_gpus().end() ? ", such as the " + card->name : "");
  const Profile& peak = nearest.profile;
  const int64_t state = peak.weights + peak.gradients + peak.optimizer;
  const int64_t spare =
      answer.gpu.bytes * 100 / with_margin(100) - fit::kRealContext - (nearest.need - state);
  if (spare > 0 && state > spare) {
    text += fmt::format(
        " Or, by arithmetic and not by a run, {} of these cards with the model sharded.",
        (state + spare - 1) / spare);
  }
  return text;
}

}  // namespace

void add_shortfall(const Outcome& nearest, bool leaks, const std::optional<Failure>& failure,
                   const std::deque<Offer>& offers, Answer& answer) {
  constexpr size_t kAdviceEach = 2;
  if (leaks && nearest.growth) {
    answer.growth = fmt::format(
        "Its memory grows by {} a step. A smaller batch or a larger card would only put off the "
        "failure.",
        size_text(nearest.growth->per_step));
  } else if (nearest.has_run) {
    answer.would_do = what_would_do(nearest, answer);
  }
  std::set<const Remedy*> named;
  for (const Offer& offer : offers) {
    if (offer.is_out_of_reach && named.insert(offer.remedy).second && named.size() <= kAdviceEach) {
      answer.untried.push_back(offer.text +
                               ". That file is outside the working directory: run whyoom fix from "
                               "a folder that holds it.");
    }
  }
  for (const Cause& cause : failure ? failure->causes : std::vector<Cause>()) {
    size_t count = 0;
    for (const Advice& advice : cause.advice) {
      const bool was_tried = std::ranges::count(answer.changes, advice.remedy, &Change::id) != 0;
      if (!was_tried && count++ < kAdviceEach) answer.untried.push_back(advice.text + ".");
    }
  }
}

}  // namespace whyoom::report::fix
