#include "report/fit/server.h"

#include <fmt/format.h>

#include "report/base/error.h"
#include "report/diagnose/facts.h"
#include "report/model/words.h"

namespace whyoom::report::fit {
namespace {

// Engines choose their batch sizes by the card, so the smaller is the likelier to be like the
// user's.
constexpr int64_t kCardsToTry[] = {48 * 1024 * kMiB, 180 * 1024 * kMiB};

// The card that leaves a cache for one sequence of the longest kind.
std::optional<int64_t> least_card(const Trial& trial) {
  const Engine& said = trial.engine;
  const EngineAccount account = account_in(trial);
  Bytes needed = said[Engine::kCacheNeeded];
  if (trial.has_run() && account.cache && account.tokens > 0 && account.length)
    needed = scaled(*account.cache, static_cast<double>(*account.length) /
                                        static_cast<double>(account.tokens.value_or(1)));
  if (!needed || !account.cache || trial.peak() == nullptr) return std::nullopt;
  const double share = std::clamp(
      static_cast<double>(said[Engine::kShare].value_or(9000)) / Engine::kWholeShare, 0.01, 1.0);
  return trial.card + scaled(*needed - *account.cache, 1 / share);
}

}  // namespace

EngineAccount account_in(const Trial& trial) {
  const Moment* peak = trial.peak();
  return account_of(trial.engine, peak != nullptr ? *peak : Moment());
}

Answer servers_answer(Runner& runner, const std::vector<std::string>& command, Trial trial,
                      const std::optional<Gpu>& gpu) {
  if (gpu) require_sound(trial);
  const std::optional<Target> target =
      gpu ? std::optional(Target{*gpu, trial.has_run()}) : std::nullopt;
  const Engine on_target = trial.engine;
  for (const int64_t card : kCardsToTry) {
    if (trial.card != kUnlimited && (least_card(trial) || trial.card >= card)) continue;
    trial = runner.run(command, card, {}, size_text(card) + " card");
    require_sound(trial);
  }
  const std::optional<int64_t> least = least_card(trial);
  if (!least) {
    throw UserError(fmt::format(
        "{} does not {} on a simulated card of {}. See why with whyoom run --simulate",
        name_of(trial.engine.name), trial.has_run() ? "say how large its cache is" : "start",
        size_text(trial.card)));
  }
  Answer answer = answer_from(trial, {trial, 0}, runner, *least);
  answer.target = target;
  answer.engine = gpu ? on_target : trial.engine;
  answer.engine_card = gpu ? gpu->bytes : trial.card;
  answer.growth.reset();
  answer.not_run.clear();
  std::erase_if(answer.doubts, [](const Doubt& doubt) {
    return doubt.id == "batches" || doubt.id == "unsettled";
  });
  const EngineAccount account = account_of(answer.engine, Moment());
  if (account.cache && account.tokens) answer.cache = {*account.cache, 1, *account.tokens};
  answer.assumptions.emplace_back("The engine's own trial run took as much as any load will.");
  answer.runs = runner.runs();
  return answer;
}

}  // namespace whyoom::report::fit
