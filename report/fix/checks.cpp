#include "report/fix/checks.h"

namespace whyoom::report::fix {
namespace {

int64_t figure(const Outcome& outcome, std::string_view kind, const char* name) {
  return outcome.note(kind).value(name, int64_t{0});
}

bool has_taken_effect(const Offer& offer, const Outcome& after) {
  for (const auto& expected : offer.expects.items()) {
    const auto shows_it = [&](const Json& note) {
      if (note.at("kind") != expected.key()) return false;
      Json values = note.at("values");
      values.update(expected.value());
      return values == note.at("values");
    };
    if (std::ranges::none_of(after.notes, shows_it)) return false;
  }
  return true;
}

// Below the loss's means, a tensor may have one row for each sample, or depend on no sample. One
// that shrinks as the square of the batch compares samples, and one that does not shrink, while
// its input does, sums over them.
bool keeps_samples_apart(const Json& whole, const Json& part, int64_t parts) {
  if (!whole.contains("sizes") || whole.at("inputs") != part.value("inputs", Json())) return false;
  const std::vector<int64_t> before = whole.at("sizes");
  const std::vector<int64_t> after = part.at("sizes");
  const auto shrinks = [&](size_t node) { return after[node] < before[node]; };
  for (size_t node = 0; node < before.size(); ++node) {
    if (shrinks(node) && before[node] >= parts * parts * after[node]) return false;
    const std::vector<size_t> inputs = whole.at("inputs")[node];
    if (!shrinks(node) && std::ranges::any_of(inputs, shrinks)) return false;
  }
  return true;
}

}  // namespace

std::string harm_of(const Offer& offer, const Outcome& before, const Outcome& after) {
  if (!after.has_run)
    return after.failure ? "memory still ran out" : "the job failed: " + after.problem;
  if (!has_taken_effect(offer, after)) return "the job sets that value elsewhere";
  if (!before.has_run) return {};
  if (!before.is_open_ended && !after.is_open_ended && after.steps < before.steps &&
      offer.remedy->reach != Reach::kHeld && offer.remedy->reach != Reach::kInference)
    return "the job ended sooner";

  // Shards are another count, and a run that was stopped may not have met every weight.
  const int64_t were = figure(before, "trained", "elements");
  const int64_t are = figure(after, "trained", "elements");
  if (offer.remedy->reach == Reach::kState ? were > 0 && are == 0 : are < were)
    return "some weights no longer got gradients";
  if (offer.remedy->reach == Reach::kHeld && !offer.may_cut_graph &&
      figure(after, "nodes", "most") < figure(before, "nodes", "most"))
    return "gradients pass that way";
  return {};
}

std::string doubt_about(const Offer& offer, const Outcome& whole, const Outcome& after) {
  if (offer.remedy->reach == Reach::kHeld && whole.note("nodes").empty() &&
      !after.note("nodes").empty() &&
      (offer.remedy->id == "detach" || offer.remedy->id == "no-grad"))
    return "backward comes later than the job could be run without this";
  if (offer.reductions.empty()) return {};
  const Json& graph = whole.note("graph");
  const bool is_sum_of_parts =
      std::ranges::count(offer.reductions, graph.value("reduction", "")) != 0;
  return is_sum_of_parts && keeps_samples_apart(graph, after.note("graph"), offer.parts)
             ? ""
             : "the loss may look across the batch, and now sees a part of it";
}

}  // namespace whyoom::report::fix
