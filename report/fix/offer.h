// A remedy as it would be written for this job, and the job with some of them made.
#pragma once

#include <nlohmann/json.hpp>

#include "report/fix/patch.h"
#include "report/fix/remedies.h"
#include "report/model/model.h"

namespace whyoom::report::fix {

using Json = nlohmann::json;
using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

// whyoom_fix/job.py gives the fields' meanings.
struct Offer {
  const Remedy* remedy = nullptr;
  std::string text;
  std::string slot{};
  int parts = 1;
  std::string differs{};
  int64_t bytes = 0;
  Words reductions{};
  Json expects = Json::object();
  bool may_cut_graph = false;

  std::vector<Edit> edits{};
  std::map<size_t, std::string> words{};
  Words more_words{};
  Variables variables{};
  int cards = 0;                 // that it takes, if more than the job has
  bool is_out_of_reach = false;  // of a patch: a file lies outside the working directory

  Cost cost() const {
    return differs.empty() ? remedy->cost : std::max(remedy->cost, Cost::kNumerics);
  }
  bool changes_results() const { return cost() >= Cost::kNumerics; }
  // It changes what the card takes, and not what the job asks for.
  bool is_about_the_card() const {
    return remedy->reach == Reach::kRoom || remedy->reach == Reach::kPacking;
  }
  // Whether it takes the other's place.
  bool replaces(const Offer& other) const;
};

// Of whyoom_fix's answer. Nothing if the remedy is unknown.
std::optional<Offer> offer_from(const Json& json);
// The variables that a failure's advice sets.
std::vector<Offer> offers_in(const std::vector<Cause>& causes);

using Plan = std::vector<const Offer*>;

// Null if the offer cannot go with the rest.
std::optional<Plan> with(Plan plan, const Offer& offer);
Plan without(Plan plan, const Offer& offer);

struct Variant {
  Words command;
  Variables variables;
  Patch patch;
};
Variant variant_of(const Words& command, const Plan& plan);

}  // namespace whyoom::report::fix
