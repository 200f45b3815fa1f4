// Gathers a claim's remedies, and works out the verdict words: enough, and won't help.
#include "report/diagnose/advice/remedy.h"

#include <algorithm>

#include "report/diagnose/advice/engine.h"
#include "report/diagnose/advice/holders.h"

namespace whyoom::report {
namespace {

// Only finished steps with inputs as large show what a whole one takes.
bool is_like_finished_steps(const Facts& facts, const Claim& claim) {
  const auto finished = static_cast<int64_t>(facts.oom.history.largest_finished_peak);
  const int64_t since = claim.growth && claim.growth->is_by_step ? 2 * claim.growth->each : 0;
  return facts.step > 2 && facts.loop().input_bytes <= facts.loop().largest_input_bytes &&
         facts.loop().pass - facts.loop().pass_at_step <= facts.loop().most_passes &&
         facts.need <= finished + finished / 50 + since;
}

std::optional<bool> is_enough(const Facts& facts, const Claim& claim, const Advice& advice) {
  if (!advice.saving || facts.missing != 0 || facts.is_from_log || !facts.has_failed())
    return std::nullopt;
  if (claim.sign == Sign::kHoles)
    return std::nullopt;  // how well another allocator packs is unknown
  // A leak that is stopped also stops growing, but the step still needs the rest.
  const int64_t most = advice.bound == Bound::kEstimate ? claim.in_all() : *advice.saving;
  if (facts.least_need - most > facts.room) return false;
  if (advice.is_enough) return advice.is_enough;
  const bool fits = advice.bound == Bound::kExact && is_like_finished_steps(facts, claim) &&
                    facts.need - *advice.saving <= scaled(facts.room, 0.95);
  return fits ? std::optional(true) : std::nullopt;
}

}  // namespace

std::string Case::spelled(std::string pytorch, std::string tensorflow, std::string jax) const {
  return facts.is(Framework::kTensorFlow) ? std::move(tensorflow)
         : facts.is(Framework::kJax)      ? std::move(jax)
                                          : std::move(pytorch);
}

Advice Case::removing(std::string text, Bound bound, std::optional<bool> changes_results) const {
  return {std::move(text),
          claim.in_all(),
          claim.due() != 0 ? Bound::kEstimate : bound,
          {},
          changes_results};
}

Advice Case::shrinking(std::string text, double share, std::optional<bool> changes_results) const {
  return {std::move(text), scaled(claim.in_all(), share), Bound::kEstimate, {}, changes_results};
}

std::vector<Advice> advice_for(const Facts& facts, const Claim& claim) {
  if (Offer advice = letting_go(facts, claim)) {
    advice->is_enough = is_enough(facts, claim, *advice);
    return {*advice};
  }
  std::vector<Advice> all;
  for (const auto table :
       {card_remedies(), engine_remedies(), waste_remedies(), state_remedies(), step_remedies()}) {
    for (const Remedy& remedy : table) {
      Offer advice = remedy.sign == claim.sign ? remedy.offer({facts, claim}) : std::nullopt;
      const auto includes_it = [&](const Advice& earlier) {
        return contains(earlier.text, advice->text.substr(1));
      };
      if (!advice || std::ranges::any_of(all, includes_it)) continue;
      advice->remedy = remedy.id;
      if (advice->saving) advice->saving = std::min(*advice->saving, claim.in_all());
      // A log's request stands for more of its kind, by an amount that is unknown.
      if (advice->saving <= 0 ||
          (facts.is_from_log && claim.example->is_request && claim.sign != Sign::kHugeRequest))
        advice->saving.reset();
      advice->is_enough = is_enough(facts, claim, *advice);
      all.push_back(std::move(*advice));
    }
  }
  const auto better = std::ranges::find_if(
      all, [](const Advice& one) { return one.saving && one.is_enough != false; });
  if (better != all.end() && all[0].is_enough == false)
    std::rotate(all.begin(), better, better + 1);
  return all;
}

std::string useless_anyway(const Facts& facts) {
  if (!facts.pool || !facts.ledger().pool_unused || facts.shortfall == 0 || facts.missing != 0)
    return {};
  return fmt::format(
      "{}: the pool has {} idle, too little to make room.",
      facts.is(Framework::kPyTorch) ? "empty_cache() or allocator settings" : "Another allocator",
      size_text(facts.idle));
}

std::string useless_for(const Facts& facts, const Claim& claim) {
  if (facts.missing != 0 || !facts.has_failed() || facts.oom.is_refusal) return {};
  const Part* asked = facts.asked();
  if (claim.sign == Sign::kHugeRequest && facts.whole > 0 &&
      facts.request > facts.ledger().capacity)
    return fmt::format("Freeing other memory: the card has {} in all.",
                       size_text(facts.ledger().capacity.value_or(0)));
  if (claim.sign == Sign::kPilingTensors &&
      std::ranges::all_of(claim.parts,
                          [&](const Part* part) {
                            return part->birth.holder >= journal::Holder::kPython ||
                                   part->bytes() * 1000 < claim.bytes();
                          }) &&
      claim.example->birth.holder >= journal::Holder::kPython)
    return fmt::format(".detach() alone: Python holds these {} tensors themselves.",
                       count_of(claim.parts));
  const int64_t state = nature_of(claim.sign) == Nature::kState ? claim.in_all() : 0;
  if (asked != nullptr && asked->use == Use::kWeights && facts.loop().pass == 0)
    return fmt::format(
        "A smaller batch: {} was for weights, before any batch.",
        facts.request != 0 ? "the request of " + size_text(facts.request) : "the request");
  if (!facts.is_from_log && state > facts.room)
    return fmt::format("A smaller batch: with none at all, the job needs {}.", size_text(state));
  return nature_of(claim.sign) == Nature::kWaste && !facts.is_from_log ? "" : useless_anyway(facts);
}

}  // namespace whyoom::report
