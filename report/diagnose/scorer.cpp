#include "report/diagnose/scorer.h"

#include <algorithm>
#include <set>
#include <unordered_map>

namespace whyoom::report {
namespace {

constexpr double kWorthSaying = 0.1;

// These free no tensor. They only put off the next failure, unless the whole step then fits.
bool only_makes_room(Sign sign) { return sign == Sign::kHoles || sign == Sign::kDefaultCap; }

bool covers_the_step(const Facts& facts, const Claim& claim) {
  return claim.in_all() >=
         facts.need - facts.room + (claim.sign == Sign::kHoles ? claim.bytes() : 0);
}

bool lets_the_request_pass(const Facts& facts, const Claim& claim) {
  return claim.bytes() >= facts.shortfall &&
         (!only_makes_room(claim.sign) || covers_the_step(facts, claim));
}

bool is_worth_saying(const Facts& facts, const Claim& own) {
  if (own.parts.empty()) return false;
  // Of a log's tensors only the request is known, and it stands for its kind.
  if ((facts.is_from_log || own.sign == Sign::kEngineCache) && own.example->is_request) return true;
  // What a recording lacks could outweigh anything of about its size.
  if (own.bytes() <= 2 * facts.missing) return false;
  const int64_t least =
      scaled(facts.is_from_log ? facts.whole : std::max(facts.room, facts.whole / 2), kWorthSaying);
  return (own.in_all() >= least && own.bytes() >= least / 5) || own.sign == Sign::kBehindTheCache;
}

using Taken = std::unordered_map<const Part*, double>;

// What is left of a claim after those before it.
Claim rest_of(Claim claim, Taken& taken) {
  std::erase_if(claim.parts, [&](const Part* part) { return taken[part] >= 1; });
  int64_t left = 0;
  for (const Part* part : claim.parts)
    left += scaled(part->bytes() + part->due, std::min(claim.portion, 1 - taken[part]));
  if (const int64_t all = bytes_of(claim.parts) + due_of(claim.parts); all > 0)
    claim.portion = std::min(claim.portion, static_cast<double>(left) / static_cast<double>(all));
  if (taken[claim.example] >= 1) claim.example = largest_of(claim.parts);
  return claim;
}

// Lower is better.
auto place_of(const Facts& facts, const Scored& one) {
  const Claim& claim = one.claim;
  Nature nature = nature_of(claim.sign);
  // State that finished steps had room for is not what changed.
  if (nature == Nature::kState &&
      (facts.step <= 2 || facts.oom.request.phase == Phase::kOptimizer ||
       facts.oom.request.role == Role::kParameter || claim.in_all() > facts.room ||
       !facts.is(Framework::kPyTorch)))
    nature = Nature::kNeed;
  return std::tuple(
      !lets_the_request_pass(facts, claim), nature != Nature::kWaste, claim.sign == Sign::kHoles,
      nature != Nature::kWaste && !covers_the_step(facts, claim), nature, -one.own.in_all());
}

}  // namespace

std::vector<Scored> score(const Facts& facts, const std::vector<Claim>& claims) {
  Taken taken;
  Taken wasted;
  std::vector<Scored> scored;
  for (const Claim& claim : claims) {
    const Claim own = rest_of(claim, taken);
    if (!is_worth_saying(facts, own)) continue;
    scored.push_back({rest_of(claim, wasted), own});
    for (const Part* part : own.parts) {
      taken[part] = std::min(taken[part] + claim.portion, 1.0);
      if (nature_of(claim.sign) == Nature::kWaste) wasted[part] = taken[part];
    }
  }
  // A default that most jobs live with is no cause while this one wastes memory.
  if (std::ranges::any_of(
          scored, [](const Scored& one) { return nature_of(one.claim.sign) == Nature::kWaste; }))
    std::erase_if(scored, [](const Scored& one) { return one.claim.sign == Sign::kDefaultCap; });
  std::ranges::stable_sort(scored, {}, [&](const Scored& one) { return place_of(facts, one); });
  std::set<CauseId> seen;
  std::vector<Scored> best;
  for (Scored& one : scored) {
    if (best.size() < kMostCauses && seen.insert(cause_of(one.claim.sign)).second)
      best.push_back(std::move(one));
  }
  return best;
}

}  // namespace whyoom::report
