// Changes are added one at a time, each measured on an unlimited card, where a run shows how much
// is left to save. Those that turn out needless are dropped, and only then is the card tried.
#include "report/fix/search.h"

#include <fmt/format.h>

#include <deque>
#include <set>

#include "report/base/log.h"
#include "report/diagnose/facts.h"
#include "report/fit/margins.h"
#include "report/fix/checks.h"
#include "report/fix/choice.h"
#include "report/fix/server.h"
#include "report/fix/shortfall.h"

namespace whyoom::report::fix {
namespace {

constexpr int kMostRuns = 12;
constexpr int kRunsToConfirm = 2;
constexpr double kPacking = 0.96;  // what a pool can mostly fill of its room

class Search {
 public:
  Search(Experiments& experiments, const Gpu& gpu) : experiments_(experiments), gpu_(gpu) {}

  Answer run(const Words& command, const Outcome& first) {
    last_ = first_ = first;
    if (first.failure) room_ = first.failure->room;
    if (first_.has_run && !leaks(first_) && has_margin(first_)) {
      keeps_margin_ = true;
      return answer(command, true);
    }
    learn_from(first_);
    while (true) {
      reduce();
      prune();
      if (confirm()) return answer(command, true);
      if (experiments_.runs() >= kMostRuns || !has_more_to_try_) return answer(command, false);
    }
  }

 private:
  const Outcome& now() { return experiments_.measure(plan_); }

  // The simulated card on which the job has what `fit` would allow it of the real one.
  int64_t card_with_margin(const Outcome& outcome) const {
    return gpu_.bytes * 100 / (100 + fit::kMarginPercent) - outcome.buffers -
           (experiments_.context() == 0 ? fit::kRealContext : 0);
  }

  bool has_margin(const Outcome& outcome) const {
    return outcome.reserved > 0
               ? outcome.reserved + experiments_.context() <= card_with_margin(outcome)
               : outcome.need <= scaled(card_with_margin(outcome) - experiments_.context(), 0.6);
  }

  int64_t goal(const Plan& plan, bool with_margin) {
    const int64_t card = with_margin ? card_with_margin(now()) : gpu_.bytes;
    int64_t room = room_;
    for (const Offer* offer : plan) room += offer->remedy->reach == Reach::kRoom ? offer->bytes : 0;
    const int64_t whole = gpu_.bytes - experiments_.context();
    const double share = std::min(1.0, static_cast<double>(room) / static_cast<double>(whole));
    return std::min(scaled(card - experiments_.context(), share * kPacking),
                    with_margin ? std::min(too_much_, too_much_for_margin_) : too_much_);
  }

  // A need with which a real card is still likely to do, with half the margin.
  int64_t tolerable(const Plan& plan) { return (goal(plan, true) + goal(plan, false)) / 2; }

  // Whether its growth would fill the card in a job that may well go on for that long.
  bool leaks(const Outcome& outcome) const {
    constexpr int64_t kLongJob = 1'000'000;  // steps
    if (!outcome.growth) return false;
    if (outcome.is_open_ended) return outcome.growth->fills_in_step(gpu_.bytes) < kLongJob;
    // It ends in time, but to shrink something else would only put the failure off.
    return !first_.has_run && is_leak(first_) &&
           outcome.growth->per_step * outcome.steps > gpu_.bytes / 10;
  }

  static bool is_leak(const Outcome& outcome) {
    return outcome.failure && !outcome.failure->causes.empty() &&
           (outcome.failure->causes[0].id == CauseId::kKeptGraphs ||
            outcome.failure->causes[0].id == CauseId::kGrowingTensors);
  }

  void learn_from(const Outcome& outcome) {
    now();
    std::vector<Offer> found = experiments_.offers();
    if (outcome.failure)
      std::ranges::move(offers_in(outcome.failure->causes), std::back_inserter(found));
    if (outcome.failure && outcome.failure->beyond_cap > 0) {
      const std::string name = "XLA_PYTHON_CLIENT_MEM_FRACTION";
      found.push_back({.remedy = remedy_named("lift-cap"),
                       .text = name + "=0.9",
                       .slot = name,
                       .bytes = outcome.failure->beyond_cap,
                       .variables = {{name, "0.9"}}});
    }
    for (Offer& offer : found) {
      const auto known = std::ranges::find(offers_, offer.text, &Offer::text);
      if (known == offers_.end()) {
        offers_.push_back(std::move(offer));
      } else {
        known->bytes = std::max(known->bytes, offer.bytes);
      }
    }
  }

  Plan candidates(Cost most) const {
    Plan all;
    for (const Offer& offer : offers_) {
      const bool is_step_back = std::ranges::any_of(plan_, [&](const Offer* one) {
        return offer.replaces(*one) && (one == &offer || one->parts > offer.parts ||
                                        (one->parts == offer.parts && one->cost() <= offer.cost()));
      });
      const bool is_next_step = std::ranges::any_of(plan_, [&](const Offer* one) {
        return offer.replaces(*one) && one->remedy == offer.remedy;
      });
      if (!offer.is_out_of_reach && !spent_.contains(&offer) && !is_step_back &&
          (offer.cost() <= most || is_next_step) && with(plan_, offer))
        all.push_back(&offer);
    }
    return all;
  }

  // With its other steps, which would fare the same.
  void reject(const Offer& offer, const std::string& why) {
    rejected_.push_back(fmt::format("{}: {}.", offer.text, why));
    log_info("  " + why);
    for (const Offer& one : offers_) {
      const bool is_step =
          one.remedy == offer.remedy && one.slot == offer.slot && one.parts != offer.parts;
      if (&one == &offer || is_step) spent_.insert(&one);
    }
  }

  // What is found out about the results holds for each step of a remedy.
  bool has_new_doubt(const Offer& offer, const Plan& plan) {
    const Plan rest = without(plan, offer);
    if (offer.changes_results()) return false;
    const Outcome& whole = experiments_.measure(experiments_.is_measured(rest) ? rest : Plan());
    const std::string doubt = doubt_about(offer, whole, experiments_.measure(plan));
    for (Offer& one : offers_) {
      if (one.remedy == offer.remedy && one.slot == offer.slot && one.differs.empty())
        one.differs = doubt;
    }
    return !doubt.empty();
  }

  void attempt(const Offer& offer) {
    const Plan plan = with(plan_, offer).value_or(plan_);
    const Outcome& before = now();
    const Outcome& after = experiments_.measure(plan);
    if (const std::string harm = harm_of(offer, before, after); !harm.empty())
      return reject(offer, harm);
    if (has_new_doubt(offer, plan)) return;  // another may now be cheaper
    const auto rate = [](const Outcome& one) { return one.growth ? one.growth->per_step : 0; };
    const bool has_helped = after.need < scaled(before.need, 0.99) ||
                            2 * rate(after) < rate(before) ||
                            after.profile.is_in_inference != before.profile.is_in_inference ||
                            (!before.has_run && after.has_run);
    if (!has_helped && !offer.is_about_the_card()) return reject(offer, "it saved nothing");
    plan_ = plan;
    learn_from(after);
  }

  // A job's holders are looked for only when it runs out of memory.
  bool look_for_holders() {
    if (!searched_.insert(plan_).second || (plan_.empty() && first_.failure && now().need >= room_))
      return false;
    const Outcome& outcome = now();
    const int64_t grown = outcome.growth ? outcome.growth->per_step * outcome.steps / 4 : 0;
    learn_from(experiments_.run(plan_,
                                std::min(outcome.need - grown + experiments_.context(), gpu_.bytes),
                                2 * outcome.steps + 2));
    return true;
  }

  void reduce() {
    while (experiments_.runs() < kMostRuns - kRunsToConfirm) {
      const Outcome& outcome = now();
      const bool is_leaking = leaks(outcome);
      if (outcome.has_run && !is_leaking && outcome.need <= goal(plan_, true)) return;
      // The rest of the margin is not worth a change of results.
      const bool runs_without = outcome.has_run && outcome.need <= tolerable(plan_);
      Plan open = candidates(runs_without || first_.has_run ? Cost::kTime : Cost::kMethod);
      if (is_leaking || !outcome.has_run) {
        const Reach wanted = is_leaking ? Reach::kHeld : Reach::kRoom;
        std::erase_if(open, [&](const Offer* one) { return one->remedy->reach != wanted; });
      }
      int64_t aim = goal(plan_, true);
      if (outcome.need - outcome.profile.fresh > aim)
        aim = std::max(aim, std::min(tolerable(plan_), outcome.need - 1));
      const Offer* offer =
          outcome.has_run || open.empty() ? next_offer(open, plan_, outcome, aim) : open[0];
      const bool may_keep_too_much =
          outcome.has_run &&
          (is_leaking || (!runs_without && outcome.profile.old > gpu_.bytes / 10));
      if (offer != nullptr) {
        attempt(*offer);
      } else if (!may_keep_too_much || !look_for_holders()) {
        return;
      }
    }
  }

  // Takes it if the job keeps its margin with it, or needs no more than `most`.
  bool is_as_good(const Plan& plan, int64_t most) {
    if (!experiments_.is_measured(plan) && experiments_.runs() >= kMostRuns - kRunsToConfirm)
      return false;
    const Outcome& outcome = experiments_.measure(plan);
    const bool is_good =
        outcome.has_run && !leaks(outcome) && outcome.need <= std::max(goal(plan, true), most);
    if (is_good) plan_ = plan;
    return is_good;
  }

  void prune() {
    if (leaks(now()) || now().need > goal(plan_, false)) return;
    const int64_t most = now().need <= goal(plan_, true) ? 0 : scaled(now().need, 1.01);
    Plan order = plan_;
    std::ranges::stable_sort(order, std::greater(), &Offer::cost);
    for (const Offer* offer : order) {
      const Plan rest = without(plan_, *offer);
      if (offer->is_about_the_card()
              ? now().need <= goal(rest, true) && !spent_.contains(offer) && is_as_good(rest, 0)
              : !rest.empty() &&
                    is_as_good(rest,
                               offer->changes_results() ? std::max(most, tolerable(rest)) : most))
        continue;
      relax(*offer, std::max(most, goal(plan_, true)));
    }
  }

  // To fewer parts, where a later change has made room.
  void relax(const Offer& offer, int64_t most) {
    for (const Offer& one : offers_) {
      if (one.remedy != offer.remedy || one.slot != offer.slot || one.parts >= offer.parts)
        continue;
      const Plan plan = with(plan_, one).value_or(plan_);
      if (predicted_need(one, plan_, now()) <= most && is_as_good(plan, most)) return;
    }
  }

  // Whether the job is better off after this failure on a card.
  bool recover_from(const Outcome& failed, int64_t& too_much) {
    learn_from(failed);
    for (const Offer* offer : candidates(Cost::kNone)) {
      if (!offer->is_about_the_card()) continue;
      plan_ = with(plan_, *offer).value_or(plan_);
      spent_.insert(offer);
      too_much_ = too_much_for_margin_ = INT64_MAX;
      return true;
    }
    const int64_t lower = scaled(now().need, 0.9);
    return std::exchange(too_much, std::min(too_much, lower)) > lower;
  }

  bool confirm() {
    has_more_to_try_ = false;
    const Outcome& measured = now();
    if (!measured.has_run || leaks(measured)) return outlasts_its_leak();
    const int64_t most = std::min(scaled(goal(plan_, false), 1 / kPacking), gpu_.bytes);
    if (measured.need > most && too_much_ == INT64_MAX && !(plan_.empty() && first_.has_run))
      return false;
    keeps_margin_ = has_margin(measured);
    if (!keeps_margin_ && measured.need <= goal(plan_, true) &&
        experiments_.runs() + 1 < kMostRuns && !(plan_.empty() && !first_.has_run)) {
      const Outcome smaller = experiments_.run(plan_, card_with_margin(measured));
      keeps_margin_ = smaller.has_run;
      has_more_to_try_ = smaller.failure && experiments_.runs() + 3 < kMostRuns &&
                         recover_from(smaller, too_much_for_margin_);
      if (has_more_to_try_) return false;
    }
    if (!tried_on_the_card_.insert(plan_).second) return false;
    last_ = plan_.empty() ? first_ : experiments_.run(plan_, gpu_.bytes);
    if (last_.failure && !first_.failure) room_ = last_.failure->room;
    has_more_to_try_ = last_.failure && recover_from(last_, too_much_);
    return last_.has_run;
  }

  // A job that was stopped early may be too short for its growth to matter.
  bool outlasts_its_leak() {
    constexpr int64_t kMostSteps = 5000;
    const Outcome& measured = now();
    if (!measured.growth || !measured.is_open_ended || is_leak(first_) ||
        measured.need > goal(plan_, false))
      return false;
    const int64_t steps = std::min(2 * measured.growth->fills_in_step(gpu_.bytes), kMostSteps);
    last_ = experiments_.run(plan_, gpu_.bytes, static_cast<uint32_t>(steps));
    keeps_margin_ = has_margin(last_);
    return last_.has_run && last_.not_run.empty();
  }

  // Each in turn saves what the job needs less with it, as far as that was measured.
  std::vector<Change> changes(int64_t before, int64_t after) {
    std::vector<Change> all;
    Plan so_far;
    for (const Offer* offer : plan_) {
      const int64_t guess = experiments_.is_measured(so_far)
                                ? predicted_need(*offer, so_far, experiments_.measure(so_far))
                                : before;
      so_far.push_back(offer);
      const bool can_measure = experiments_.is_measured(so_far) || experiments_.runs() < kMostRuns;
      const int64_t need =
          so_far == plan_
              ? after
              : std::max(after,
                         std::min(before, can_measure ? experiments_.measure(so_far).need : guess));
      const bool gives_room = offer->remedy->reach == Reach::kRoom;
      all.push_back(
          {std::string(offer->remedy->id), offer->text,
           gives_room ? offer->bytes : std::max<int64_t>(before - need, 0),
           offer->changes_results(),
           offer->differs.empty() ? std::string(offer->remedy->results) : offer->differs});
      before = need;
    }
    return all;
  }

  Answer answer(const Words& command, bool fits) {
    Answer answer;
    answer.gpu = gpu_;
    answer.fits = fits;
    answer.keeps_margin = fits && keeps_margin_;
    const Outcome& whole = experiments_.is_measured({}) ? experiments_.measure({}) : first_;
    const Outcome& final = fits ? last_ : now();
    const int64_t before =
        plan_.empty() && fits ? final.need : std::max(whole.need, first_.failure ? first_.need : 0);
    answer.changes = changes(before, final.need);
    answer.before = before + experiments_.context();
    answer.is_before_least = !whole.has_run || leaks(whole);
    answer.after = final.need + experiments_.context();
    answer.variant = variant_of(command, plan_);
    answer.rejected = rejected_;
    answer.doubts = final.doubts;
    answer.not_run = fits ? final.not_run : "";
    if (!fits) {
      const Outcome& failed = last_.failure ? last_ : first_;
      add_shortfall(final, leaks(final), failed.failure, offers_, answer);
    }
    answer.runs = experiments_.runs();
    return answer;
  }

  Experiments& experiments_;
  const Gpu& gpu_;
  Outcome first_;  // of the unchanged job on the card
  Outcome last_;   // on the card
  std::deque<Offer> offers_;
  Plan plan_;
  std::set<const Offer*> spent_;
  std::set<Plan> searched_;
  std::set<Plan> tried_on_the_card_;
  Words rejected_;
  int64_t room_ = INT64_MAX / 2;  // that the unchanged job had
  int64_t too_much_ = INT64_MAX;  // a need that has failed, less a tenth
  int64_t too_much_for_margin_ = INT64_MAX;
  bool keeps_margin_ = false;
  bool has_more_to_try_ = false;
};

}  // namespace

Answer search(Experiments& experiments, const Words& command, const Gpu& gpu) {
  const Outcome first = experiments.run({}, gpu.bytes);
  if (first.engine.name != journal::Engine::Name::kNone)
    return search_flags(experiments, command, gpu, first);
  return Search(experiments, gpu).run(command, first);
}

}  // namespace whyoom::report::fix
