// What a remedy is. Each file beside this one has the rows for some of the signs.
#pragma once

#include <span>

#include "report/diagnose/advice/findings.h"

namespace whyoom::report {

struct Case {
  const Facts& facts;
  const Claim& claim;

  // One of three, by the framework.
  std::string spelled(std::string pytorch, std::string tensorflow, std::string jax) const;
  std::string line() const { return line_of(facts, claim.origin()); }

  // Advice that removes all that is claimed.
  Advice removing(std::string text, Bound bound, std::optional<bool> changes_results = {}) const;
  // Or about this share of it.
  Advice shrinking(std::string text, double share, std::optional<bool> changes_results = {}) const;
};

using Offer = std::optional<Advice>;

// It offers nothing where its condition fails, as where it is in effect already.
struct Remedy {
  Sign sign;
  Offer (*offer)(const Case&);
  std::string_view id{};  // in `whyoom fix`, if that can write it
};

// For each sign, best first.
std::span<const Remedy> card_remedies();
std::span<const Remedy> waste_remedies();
std::span<const Remedy> state_remedies();
std::span<const Remedy> step_remedies();

// Never empty. No saving exceeds the claim.
std::vector<Advice> advice_for(const Facts& facts, const Claim& claim);

// Common advice that the figures rule out, or nothing.
std::string useless_for(const Facts& facts, const Claim& claim);
std::string useless_anyway(const Facts& facts);

}  // namespace whyoom::report
