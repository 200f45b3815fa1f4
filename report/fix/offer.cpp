#include "report/fix/offer.h"

#include <fmt/format.h>

namespace whyoom::report::fix {
namespace {

namespace fs = std::filesystem;

bool conflict(const Offer& one, const Offer& other) {
  for (const Edit& edit : one.edits) {
    if (std::ranges::any_of(other.edits, [&](const Edit& its) { return collide(edit, its); }))
      return true;
  }
  return std::ranges::any_of(one.words,
                             [&](const auto& word) { return other.words.contains(word.first); });
}

}  // namespace

bool Offer::replaces(const Offer& other) const {
  return slot == other.slot && (remedy == other.remedy || slot == "batch");
}

std::optional<Offer> offer_from(const Json& json) {
  Offer offer{remedy_named(json.at("id").get<std::string>()),
              json.at("text"),
              json.at("slot"),
              json.at("parts"),
              json.at("differs"),
              json.at("bytes"),
              json.at("reductions"),
              json.at("expects"),
              json.at("may_cut_graph")};
  if (offer.remedy == nullptr) return std::nullopt;
  offer.words = json.at("words");
  offer.more_words = json.at("more_words");
  offer.variables = json.at("variables");
  const fs::path here = fs::current_path();
  for (const Json& edit : json.at("edits")) {
    const fs::path file = fs::path(edit.at("file").get<std::string>()).lexically_relative(here);
    offer.is_out_of_reach |= file.empty() || *file.begin() == "..";
    offer.edits.push_back({file, edit.at("begin"), edit.at("end"), edit.at("text"), edit.at("rank"),
                           edit.at("unit")});
  }
  return offer;
}

std::vector<Offer> offers_in(const std::vector<Cause>& causes) {
  std::vector<Offer> offers;
  for (const Cause& cause : causes) {
    for (const Advice& advice : cause.advice) {
      if (!advice.variable) continue;
      const auto& [name, value] = *advice.variable;
      const char* id = cause.id == CauseId::kFragmentation ? "allocator"
                       : cause.id == CauseId::kMemoryCap   ? "lift-cap"
                                                           : "preallocation";
      offers.push_back({.remedy = remedy_named(id),
                        .text = fmt::format("{}={}", name, value),
                        .slot = name,
                        .bytes = advice.saving.value_or(0),
                        .variables = {{name, value}}});
    }
  }
  return offers;
}

std::optional<Plan> with(Plan plan, const Offer& offer) {
  const auto old =
      std::ranges::find_if(plan, [&](const Offer* one) { return offer.replaces(*one); });
  const auto place = old != plan.end() ? plan.erase(old) : old;
  if (std::ranges::any_of(plan, [&](const Offer* one) { return conflict(offer, *one); }))
    return std::nullopt;
  plan.insert(place, &offer);
  return plan;
}

Plan without(Plan plan, const Offer& offer) {
  std::erase(plan, &offer);
  return plan;
}

Variant variant_of(const Words& command, const Plan& plan) {
  Variant variant{command, {}, {}};
  std::vector<Edit> edits;
  for (const Offer* offer : plan) {
    for (const auto& [place, word] : offer->words) variant.command.at(place) = word;
    variant.command.insert(variant.command.end(), offer->more_words.begin(),
                           offer->more_words.end());
    for (const auto& [name, value] : offer->variables) variant.variables[name] = value;
    edits.insert(edits.end(), offer->edits.begin(), offer->edits.end());
  }
  // As in `env BATCH=64 python train.py`, where the command would overrule the environment.
  for (std::string& word : variant.command) {
    const auto set = variant.variables.find(word.substr(0, word.find('=')));
    if (set != variant.variables.end() && word != set->first) word = set->first + "=" + set->second;
  }
  variant.patch = patch_of(edits);
  return variant;
}

}  // namespace whyoom::report::fix
