#include "report/fit/answer.h"

#include <fmt/format.h>

#include "report/formats/phrases.h"
#include "report/load/replay.h"

namespace whyoom::report::fit {
namespace {

void set_peak(const Trial& trial, int64_t context, Answer& answer) {
  const auto [process, device] = trial.fullest().value_or(std::pair<size_t, size_t>());
  Symbolizer symbols;
  const Process whole = replay(*trial.recordings[process], "", symbols);
  answer.peak = whole.peaks[device];
  answer.rank = whole.rank;
  // A short run may end before the watcher has measured what we set ourselves.
  Ledger& ledger = answer.peak.ledger;
  if (ledger.unexplained) *ledger.unexplained += ledger.context.value_or(0) - context;
  ledger.context = context;
  answer.cache = cache_at(whole, answer.peak);
}

void recommend(Answer& answer) {
  const auto with_margin = [&] {
    const int64_t real =
        answer.needs + answer.real_context + answer.buffers + answer.further_reserve;
    return (real * (100 + kMarginPercent) / 100 + kMiB - 1) / kMiB * kMiB;
  };
  if (const Pool* pool = tensorflow_pool(answer.peak)) {
    // On a real card, CUDA's libraries need what the pool took beyond its limit.
    const int64_t reserve = tensorflow_reserve(answer.needs - answer.context);
    const int64_t overrun = pool->reserved && pool->limit ? *pool->reserved - *pool->limit : 0;
    answer.further_reserve = std::clamp<int64_t>(overrun, 0, reserve);
    answer.further_reserve += tensorflow_reserve(with_margin()) - reserve;
  }
  answer.recommended = with_margin();
}

void add_doubts_of_loop(const Trial& trial, Answer& answer) {
  const auto any = [&](auto matches) {
    return std::ranges::any_of(trial.recordings,
                               [&](const auto& reader) { return matches(reader->header()); });
  };
  if (any([](const journal::Header& h) { return h.loop.optimizer != 0 && h.step <= 1; })) {
    answer.doubts.push_back(
        {"no-step", "The job has an optimizer that took no step, so its state may be missing."});
  }
  if (trial.stop == Stop::kEnded && !has_note(trial, "shortened")) return;
  if (any([](const journal::Header& h) { return inputs_vary(h.loop); })) {
    answer.doubts.push_back(
        {"batches", "Its batches differ in size, and a later one may be larger. Use --to-end."});
  } else if (trial.stop == Stop::kUnsettled && !answer.growth) {
    answer.doubts.push_back(
        {"unsettled", "Its peak was still rising when it was stopped. Use --steps or --to-end."});
  }
}

std::vector<std::string> assumptions_of(const Trial& trial, const Answer& answer,
                                        const Runner& runner) {
  std::vector<std::string> all;
  const bool is_named = !runner.is_context_chosen() && runner.context() != 0;
  all.push_back(answer.context != 0
                    ? fmt::format("CUDA's context takes {}, as you set. It is part of the need.",
                                  size_text(answer.context))
                    : fmt::format("CUDA's context takes {} beside the need, as others measured on "
                                  "{}. Before CUDA 11.7 it took over 1 GB.",
                                  size_text(answer.real_context),
                                  is_named ? "such a card" : "large cards"));
  all.emplace_back("A convolution's workspace follows a rule that was fitted to published runs.");
  if (std::getenv("WHYOOM_SIM_NAME") == nullptr)
    all.emplace_back(
        "The GPU has compute capability 8.6. Another may run other kernels: give --gpu its name.");
  if (const World& world = runner.world(); world.real != 0 && world.real < world.devices) {
    all.push_back(fmt::format("The first {} of the {} ranks were run, and the others need no more.",
                              world.real, world.devices));
  }
  const std::string reads = other_reads(trial);
  all.push_back("Floating-point values are not computed." +
                (reads.empty() ? "" : " Those read at " + reads + " are taken to decide no size."));
  if (has_note(trial, "shortened")) {
    const std::string places = places_noted(trial, "shortened");
    all.push_back(
        fmt::format("Loops were shortened once memory had settled{}, and their other turns need no "
                    "more. --to-end runs them all.",
                    places.empty() ? "" : " (" + places + ")"));
  }
  if (!answer.not_run.empty()) {
    all.emplace_back(
        "Nothing later in the job, such as validation, needs more. --to-end includes all of it.");
  }
  return all;
}

}  // namespace

std::string part_not_run(const Trial& trial, const Runner& runner, uint32_t steps) {
  if (trial.stop == Stop::kEnded || trial.stop == Stop::kReady ||
      (trial.stop == Stop::kRepeats && runner.is_endless()))
    return {};
  const std::string what =
      steps != 0 ? fmt::format("What follows step {}", steps) : "The rest of the job";
  if (!runner.obstacle().empty())
    return fmt::format("{} failed on the simulator, and not for lack of memory: {}", what,
                       runner.obstacle());
  return what +
         ", such as validation or saving, may need more. whyoom fit --to-end runs all of it.";
}

uint32_t steps_in(const Trial& trial) {
  uint32_t steps = 0;
  for (const Process& process : trial.processes)
    steps = std::max(steps, std::max(process.step, 1U) - 1);
  return trial.reached.step != 0 ? trial.reached.step - 1 : steps;
}

bool is_open_ended(const Trial& trial) {
  return (trial.stop != Stop::kEnded && trial.stop != Stop::kAsked) || has_note(trial, "shortened");
}

int64_t Answer::room_on(const Gpu& gpu) const {
  return gpu.name.empty() ? gpu.bytes : gpu.bytes - buffers - (context == 0 ? gpu.context : 0);
}

bool Answer::outgrows(int64_t card) const {
  constexpr int64_t kLongJob = 1'000'000;  // steps
  return growth && is_open_ended && growth->fills_in_step(card) < kLongJob;
}

Suitability Answer::verdict_on(const Gpu& gpu) const {
  const int64_t more = context == 0 ? std::max<int64_t>(gpu.context - real_context, 0) : 0;
  return gpu.bytes >= recommended + more ? Suitability::kFits
         : room_on(gpu) >= needs         ? Suitability::kTight
                                         : Suitability::kTooSmall;
}

Answer answer_from(const Trial& reference, const Smallest& smallest, const Runner& runner,
                   int64_t least_card) {
  Answer answer;
  answer.context = runner.is_context_chosen() ? runner.context() : 0;
  answer.needs = least_card - (runner.context() - answer.context);
  answer.precision = smallest.precision;
  if (answer.context == 0)
    answer.real_context = runner.context() != 0 ? runner.context() : kRealContext;
  answer.buffers = uncounted_buffers(reference);
  set_peak(smallest.trial, runner.context(), answer);
  recommend(answer);
  answer.steps = steps_in(reference);
  answer.gpu_count = runner.world().real != 0 &&
                             reference.processes.size() >= static_cast<size_t>(runner.world().real)
                         ? runner.world().devices
                         : reference.cards_used();
  answer.stop = reference.stop;
  answer.not_run = part_not_run(reference, runner, answer.steps);
  answer.is_open_ended = is_open_ended(reference);
  // A cache grows only until the generation ends.
  if (!answer.cache || reference.stop != Stop::kEnded)
    answer.growth = growth_in(reference, answer.needs);
  answer.doubts = doubts_about(reference, answer.peak);
  add_doubts_of_loop(reference, answer);
  answer.assumptions = assumptions_of(reference, answer, runner);
  return answer;
}

}  // namespace whyoom::report::fit
