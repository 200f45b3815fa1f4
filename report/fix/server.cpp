#include "report/fix/server.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>
#include <set>

#include "report/diagnose/facts.h"
#include "report/fit/margins.h"
#include "report/formats/engine.h"

namespace whyoom::report::fix {
namespace {

constexpr int kMostRuns = 8;

// The length that the engine found possible leaves nothing for what only a real card holds.
std::string length_with_margin(const Engine& said, int64_t context) {
  constexpr int64_t kRound = 256;
  const auto cache = static_cast<double>(said[Engine::kCache].value_or(0));
  const double lost = context == 0 && cache > 0 ? std::min(0.5, fit::kRealContext / cache) : 0;
  const int64_t length = scaled(said[Engine::kLengthPossible].value_or(0),
                                (1 - lost) * 100 / (100 + fit::kMarginPercent));
  return std::to_string(length > kRound ? length / kRound * kRound : length);
}

bool is_a_servers(const Words& command) {
  return std::ranges::any_of(command, [](const std::string& word) {
    return word == "serve" || word == "sglang.launch_server" ||
           word.starts_with("vllm.entrypoints.");
  });
}

// With the last flag of that name changed, or else one more.
void set_flag(const Words& command, const std::string& name, const std::string& value,
              Offer& offer) {
  std::string flag = "--" + name;
  std::ranges::replace(flag, '_', '-');
  offer.text = value.empty() ? flag : flag + " " + value;
  for (size_t at = command.size(); at-- > 0 && !value.empty();) {
    std::string given = command[at].substr(0, command[at].find('='));
    std::ranges::replace(given, '_', '-');
    if (given != flag) continue;
    const bool is_apart = given.size() == command[at].size() && at + 1 < command.size();
    offer.text += ", in place of " +
                  (is_apart ? command[at + 1] : command[at].substr(command[at].find('=') + 1));
    offer.words[is_apart ? at + 1 : at] = is_apart ? value : fmt::format("{}={}", flag, value);
    return;
  }
  offer.more_words = value.empty() ? Words{flag} : Words{flag, value};
}

std::optional<Offer> offer_for(const Advice& advice, const Outcome& failed,
                               Experiments& experiments, const Words& command) {
  const Remedy* remedy = remedy_named(advice.remedy);
  if (!advice.flag || remedy == nullptr) return std::nullopt;
  auto [name, value] = *advice.flag;
  if (name == "max_model_len") value = length_with_margin(failed.engine, experiments.context());
  Offer offer{remedy, "", name};
  if (is_a_servers(command)) {
    set_flag(command, name, value, offer);
    return offer;
  }
  for (Offer& found : experiments.offers({{"id", remedy->id}, {"name", name}, {"value", value}})) {
    if (!found.is_out_of_reach) return std::move(found);
  }
  return std::nullopt;
}

// What it has room for, or lacks, at one sequence of its longest kind.
int64_t need_of(const Outcome& outcome) {
  const Engine& said = outcome.engine;
  return outcome.need + (said.refusal == Engine::Refusal::kShortCache
                             ? said[Engine::kCacheNeeded].value_or(0)
                             : 0);
}

}  // namespace

Answer search_flags(Experiments& experiments, const Words& command, const Gpu& gpu, Outcome first) {
  Answer answer;
  answer.gpu = gpu;
  answer.before = need_of(first) + experiments.context();
  std::deque<Offer> offers;
  std::set<std::string> tried;
  Plan plan;
  Outcome last = std::move(first);
  for (bool has_more = true; has_more && last.failure && experiments.runs() < kMostRuns;) {
    has_more = false;
    answer.untried.clear();
    std::vector<Advice> all;
    for (const Cause& cause : last.failure->causes)
      all.insert(all.end(), cause.advice.begin(), cause.advice.end());
    for (const Advice& advice : all) {
      std::optional<Offer> offer = experiments.runs() < kMostRuns
                                       ? offer_for(advice, last, experiments, command)
                                       : std::nullopt;
      if (!offer) answer.untried.push_back(advice.text + ".");
      if (!offer || !tried.insert(offer->text).second) continue;
      if (offer->remedy->id == "more-cards")
        offer->cards = std::stoi(advice.flag.value_or(std::pair("", "0")).second);
      if (offer->cards > fit::kMostCards / 2) continue;
      const Offer& own = offers.emplace_back(std::move(*offer));
      const Plan next = with(plan, own).value_or(plan);
      Outcome outcome = experiments.run(next, gpu.bytes);
      if (!outcome.has_run && !outcome.failure) {
        answer.rejected.push_back(fmt::format("{}: it failed: {}", own.text, outcome.problem));
        continue;
      }
      plan = next;
      last = std::move(outcome);
      has_more = true;
      break;
    }
  }
  // A later change may have made an earlier one needless.
  for (size_t i = 0; last.has_run && i + 1 < plan.size() && experiments.runs() < kMostRuns;) {
    const Plan rest = without(plan, *plan[i]);
    if (Outcome outcome = experiments.run(rest, gpu.bytes); outcome.has_run) {
      plan = rest;
      last = std::move(outcome);
    } else {
      ++i;
    }
  }
  answer.fits = answer.keeps_margin = last.has_run;
  answer.after = need_of(last) + experiments.context();
  for (const Offer* offer : plan) {
    const int64_t saves =
        offer == plan.back() ? std::max<int64_t>(answer.before - answer.after, 0) : 0;
    answer.changes.push_back({std::string(offer->remedy->id), offer->text, saves,
                              offer->changes_results(), std::string(offer->remedy->results)});
  }
  if (answer.fits) answer.untried.clear();
  answer.variant = variant_of(command, plan);
  answer.engine = last.engine;
  answer.runs = experiments.runs();
  return answer;
}

}  // namespace whyoom::report::fix
