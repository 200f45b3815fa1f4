#include "report/fix/experiment.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

#include "report/base/log.h"
#include "report/base/terminal.h"
#include "report/diagnose/diagnosis.h"
#include "report/fit/answer.h"
#include "report/fix/places.h"
#include "report/formats/json.h"
#include "report/formats/phrases.h"
#include "report/load/replay.h"
#include "report/model/user_line.h"

namespace whyoom::report::fix {
namespace {

namespace fs = std::filesystem;

// Gives each frame in it the line that the file has unpatched.
void unpatch(Json& json, const Patch& patch) {  // NOLINT(misc-no-recursion): as deep as a note
  if (json.is_object() && json.value("file", Json()).is_string() &&
      json.value("line", Json()).is_number()) {
    std::error_code ignored;
    const auto file = patch.find(fs::proximate(json["file"].get<std::string>(), ignored));
    if (file == patch.end()) return;
    const auto [line, is_unchanged] = file->second.origin_of(json["line"]);
    json["line"] = line;
    if (!is_unchanged) json.erase("end");
  } else if (json.is_structured()) {
    for (Json& part : json) unpatch(part, patch);
  }
}

// The model's state is not, nor what the step under way has recorded.
bool may_be_waste(const Facts& facts, const Holding& holding) {
  const auto blames = [&](const Cause& cause) {
    return cause.holding && cause.holding->path == holding.path;
  };
  const Parts spare = facts.select([&](const Part& part) {
    return facts.holding_of(part) == &holding &&
           (part.use == Use::kOld || (part.use == Use::kFresh && part.role() == Role::kOther &&
                                      holding.through != Through::kGraph));
  });
  return facts.is_share(bytes_of(spare), 0.04) ||
         std::ranges::any_of(facts.oom.moment.causes, blames);
}

Json described(const Facts& facts) {
  Json stack = Json::array();
  Words functions;
  for (const StackFrame& frame : *facts.oom.request.origin.stack) {
    if (frame.is_python) functions.push_back(frame.function.value_or(""));
    if (frame.is_python && is_users_own(frame))
      stack.push_back({{"file", frame.file.value_or("")}, {"line", frame.line.value_or(0)}});
  }
  Json holders = Json::array();
  for (size_t i = 0; facts.oom.holdings && i < facts.oom.holdings->size(); ++i) {
    const Holding& holding = (*facts.oom.holdings)[i];
    if (may_be_waste(facts, holding)) holders.push_back(Json(holding_json(holding)));
  }
  const Ledger& ledger = facts.ledger();
  const auto& causes = facts.oom.moment.causes;
  const bool is_capped = std::ranges::count(causes, CauseId::kMemoryCap, &Cause::id) != 0;
  const int64_t card = ledger.capacity.value_or(0) - ledger.context.value_or(0);
  return {{"stack", stack},
          {"functions", functions},
          {"holders", holders},
          {"framework", facts.is(Framework::kJax)          ? "jax"
                        : facts.is(Framework::kTensorFlow) ? "tensorflow"
                                                           : "pytorch"},
          {"batch", facts.batch.value_or(0)},
          {"live", facts.live},
          {"step", facts.step},
          {"beyond_cap", is_capped && card < fit::kUnlimited / 2 ? card - facts.room : 0},
          {"has_adafactor", facts.is_at_least("PyTorch", {2, 5})}};
}

void add_failure(const fit::Trial& trial, Outcome& outcome) {
  std::optional<Process> first;
  Symbolizer symbols;
  for (const auto& reader : trial.recordings) {
    if (reader->header().oom_count == 0) continue;
    Process process = replay(*reader, "", symbols, Detail::kFailures);
    if (!process.ooms.empty() && (!first || process.rank < first->rank)) first = std::move(process);
  }
  if (!first) return;
  diagnose(*first);
  const Oom& oom = first->ooms.back();
  const Facts facts = facts_of(*first, oom);
  outcome.failure = {oom.moment.causes, facts.room, 0, described(facts)};
  outcome.need = facts.live + facts.request;
  // JAX's default cap is no cause while much else is, and still keeps a quarter from the job.
  if (facts.is(Framework::kJax) && facts.pool && facts.pool->limit &&
      !facts.setting("XLA_PYTHON_CLIENT_MEM_FRACTION") && !facts.setting("XLA_CLIENT_MEM_FRACTION"))
    outcome.failure->beyond_cap = scaled(*facts.pool->limit, 0.9 / 0.75 - 1);
}

void add_peak(const fit::Trial& trial, Outcome& outcome) {
  const auto [place, device] = trial.fullest().value_or(std::pair<size_t, size_t>());
  Symbolizer symbols;
  const Process process = replay(*trial.recordings[place], "", symbols);
  Oom peak;
  peak.moment = process.peaks[device];
  peak.loop = trial.recordings[place]->header().loop;
  const Facts facts = facts_of(process, peak);
  outcome.need = peak.moment.live_bytes();
  if (facts.is(Framework::kPyTorch)) outcome.reserved = fit::reserved_bytes(trial);
  outcome.buffers = fit::uncounted_buffers(trial);
  outcome.profile = {facts.bytes_in(Use::kWeights),
                     facts.bytes_in(Use::kGradients) + facts.bytes_in(Use::kBuckets),
                     facts.bytes_in(Use::kOptimizer),
                     facts.bytes_in(Use::kFresh) + facts.bytes_in(Use::kScratch),
                     facts.bytes_in(Use::kOld),
                     {}};
  // A cache shrinks with the batch, though earlier calls of the model have made it.
  const int64_t cache = bytes_of(facts.select(
      [](const Part& part) { return part.use == Use::kOld && part.role() == Role::kCache; }));
  outcome.profile.fresh += cache;
  outcome.profile.old -= cache;
  if (const Json& note = outcome.note("peak"); !note.empty())
    outcome.profile.is_in_inference = note.value("in_inference", false);
  // A cache grows only until the generation ends.
  if (!fit::cache_at(process, peak.moment) || trial.stop != fit::Stop::kEnded)
    outcome.growth = fit::growth_in(trial, outcome.need);
  for (const fit::Doubt& doubt : fit::doubts_about(trial, peak.moment))
    outcome.doubts.push_back(doubt.text);
}

std::string label_of(const Plan& plan, int64_t card) {
  Words parts;
  for (const Offer* offer : plan) {
    parts.push_back(offer->parts > 1 ? fmt::format("{} (1/{})", offer->remedy->id, offer->parts)
                                     : std::string(offer->remedy->id));
  }
  return fmt::format("{}, {} card",
                     plan.empty() ? "as it is" : fmt::format("{}", fmt::join(parts, " + ")),
                     card == fit::kUnlimited ? "unlimited" : size_text(card));
}

}  // namespace

const Json& Outcome::note(std::string_view kind) const {
  static const Json none = Json::object();
  const auto found = std::find_if(notes.rbegin(), notes.rend(),
                                  [&](const Json& one) { return one.at("kind") == kind; });
  return found != notes.rend() ? *found : none;
}

Experiments::Experiments(const fit::Options& options, const Gpu& gpu)
    : options_(options),
      card_(gpu.bytes),
      has_bfloat16_(gpu.capability == 0 || gpu.capability >= 80),
      runner_(options, gpu) {}

Plan Experiments::key_of(Plan plan) {
  // A cap would end the run. The rest of their kind change nothing on an unlimited card.
  std::erase_if(plan,
                [](const Offer* one) { return one->is_about_the_card() && one->edits.empty(); });
  std::ranges::sort(plan);
  return plan;
}

const Outcome& Experiments::measure(const Plan& plan) {
  const Plan key = key_of(plan);
  if (!measured_.contains(key)) measured_[key] = outcome_of(plan, fit::kUnlimited, {}, true);
  return measured_.at(key);
}

Outcome Experiments::run(const Plan& plan, int64_t card, uint32_t steps) {
  return outcome_of(plan, card, {false, steps, 0, 0, steps != 0}, false);
}

Outcome Experiments::outcome_of(const Plan& plan, int64_t card, fit::Horizon horizon,
                                bool is_watched) {
  const Variant variant = variant_of(options_.command, plan);
  fit::Setup setup{variant.variables, {}, is_watched ? write_package : nullptr};
  // An engine is never run on an unlimited card, so its script's calls are noted at once.
  if (runs_ == 0) setup = {{{"WHYOOM_SIM_SURVEY_CALLS", "1"}}, {}, write_package};
  if (is_watched) setup.variables["WHYOOM_SIM_SURVEY_CARD"] = std::to_string(card_);
  for (const Offer* offer : plan) setup.cards = std::max(setup.cards, offer->cards);
  for (const auto& [path, file] : variant.patch) setup.files[fs::absolute(path)] = file.text();
  // Each further round of generation would take as long again, and need no more.
  const bool generates = std::ranges::any_of(
      plan, [](const Offer* one) { return one->remedy->id == "fewer-sequences"; });
  horizon.to_end = ends_ && !generates && horizon.is_open();
  // What one variant ran into must not shorten another's run.
  fit::Runner runner = runner_.counting_from(runs_);
  const fit::Trial trial = runner.run(variant.command, card, horizon, label_of(plan, card), setup);
  runs_ = runner.runs();
  if (plan.empty()) fit::require_sound(trial);

  Outcome outcome;
  std::istringstream lines(trial.survey);
  for (std::string line; std::getline(lines, line);) {
    Json note = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!note.is_object() || !note.contains("kind")) continue;
    unpatch(note, variant.patch);
    if (!is_watched && !trial.is_an_engines()) continue;
    note["run"] = measured_.size();
    outcome.notes.push_back(note);
    if (note["kind"] != "graph" || plan.empty()) notes_.push_back(std::move(note));
  }
  const bool has_new_obstacle = !plan.empty() && runner.obstacle() != runner_.obstacle();
  outcome.has_run = trial.has_run() && trial.peak() != nullptr && !has_new_obstacle;
  outcome.engine = trial.engine;
  outcome.steps = fit::steps_in(trial);
  outcome.is_open_ended = fit::is_open_ended(trial);
  outcome.not_run = fit::part_not_run(trial, runner, outcome.steps);
  if (trial.oom_in_step) add_failure(trial, outcome);
  if (outcome.failure) {
    unpatch(outcome.failure->described, variant.patch);
    failures_.push_back(outcome.failure->described);
  } else if (outcome.has_run) {
    add_peak(trial, outcome);
  } else {
    outcome.problem = has_new_obstacle ? runner.obstacle() : fit::last_line_of(trial.last_output);
  }
  if (plan.empty() && is_watched) {
    runner_ = runner;
    ends_ = outcome.has_run && trial.stop == fit::Stop::kEnded;
  }
  return outcome;
}

std::vector<Offer> Experiments::offers(const Json& flag) const {
  return offers_for({{"command", options_.command},
                     {"notes", notes_},
                     {"flag", flag},
                     {"failures", failures_},
                     {"host_bytes", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)},
                     {"has_bfloat16", has_bfloat16_}},
                    options_.verbose);
}

}  // namespace whyoom::report::fix
