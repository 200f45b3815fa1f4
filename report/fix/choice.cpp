#include "report/fix/choice.h"

#include "report/diagnose/facts.h"

namespace whyoom::report::fix {
namespace {

constexpr double kNoticeable = 0.02;  // of the need

int64_t within_reach(const Offer& offer, const Outcome& outcome) {
  const Profile& peak = outcome.profile;
  const bool is_known = peak.is_in_inference.has_value();
  // Without roles, as in JAX, the state is what earlier steps have left.
  const bool has_roles = peak.weights > 0;
  switch (offer.remedy->reach) {
    case Reach::kHeld:
    case Reach::kRoom:
      return offer.bytes;
    case Reach::kPacking:
      return 0;
    case Reach::kTraining:
      return peak.is_in_inference == true ? 0 : peak.fresh;
    case Reach::kInference:
      return is_known && peak.is_in_inference == false ? 0 : peak.fresh;
    case Reach::kStep:
      return peak.fresh;
    case Reach::kUpdate:
      return std::clamp<int64_t>(peak.optimizer - 2 * peak.gradients, 0, peak.gradients);
    case Reach::kOldState:
      return std::min(outcome.need - peak.fresh, peak.fresh + outcome.need / 4);
    case Reach::kOptimizer:
      return has_roles && peak.optimizer > 0 ? peak.optimizer : (outcome.need - peak.fresh) / 2;
    case Reach::kWeights:
      return outcome.need - peak.old;
    case Reach::kState:
      return peak.weights + peak.gradients + peak.optimizer;
  }
  return 0;
}

bool acts_on_the_step(const Offer& offer) {
  const Reach reach = offer.remedy->reach;
  return reach == Reach::kTraining || reach == Reach::kInference || reach == Reach::kStep;
}

}  // namespace

int64_t predicted_need(const Offer& offer, const Plan& plan, const Outcome& outcome) {
  const auto old =
      std::ranges::find_if(plan, [&](const Offer* one) { return offer.replaces(*one); });
  const double leaves = old != plan.end() ? static_cast<double>((*old)->parts) / offer.parts
                                          : offer.remedy->leaves / offer.parts;
  const Profile& peak = outcome.profile;
  int64_t reach = within_reach(offer, outcome);
  if (offer.remedy->id == "checkpoint" && offer.bytes > 0) reach = std::min(reach, offer.bytes);
  // Accumulated gradients are there during the forward pass too.
  const int64_t trained = 4 * outcome.note("trained").value("elements", int64_t{0});
  const bool adds_gradients = offer.remedy->id == "accumulate" && old == plan.end();
  return outcome.need - scaled(reach, 1 - leaves) +
         (adds_gradients ? std::max<int64_t>(std::min(trained, peak.weights) - peak.gradients, 0)
                         : 0);
}

const Offer* next_offer(const Plan& candidates, const Plan& plan, const Outcome& outcome,
                        int64_t goal) {
  // If the rest is too much already, no smaller step can do, and that comes first.
  const bool is_step_in_vain = outcome.need - outcome.profile.fresh > goal;
  const Offer* best = nullptr;
  std::tuple<bool, Cost, bool, bool, int64_t, int> best_rank;
  for (const Offer* offer : candidates) {
    const int64_t need = predicted_need(*offer, plan, outcome);
    const bool is_enough = need <= goal;
    const bool is_waste = offer->remedy->reach == Reach::kHeld;
    if (!(is_enough && need < outcome.need) &&
        outcome.need - need < scaled(outcome.need, kNoticeable) && !(is_waste && outcome.growth))
      continue;
    // Of those that are enough, the first in the table, and in the fewest parts.
    const std::tuple rank(
        is_step_in_vain && acts_on_the_step(*offer), offer->cost(),
        offer->remedy->cost == offer->cost() && offer->changes_results(), !is_enough,
        is_enough || is_waste ? offer->remedy - remedy_named("no-grad") : need, offer->parts);
    if (best == nullptr || rank < best_rank) std::tie(best, best_rank) = std::pair(offer, rank);
  }
  return best;
}

}  // namespace whyoom::report::fix
