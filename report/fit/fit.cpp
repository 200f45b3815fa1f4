#include "report/fit/fit.h"

#include <fmt/format.h>

#include "report/base/error.h"
#include "report/base/log.h"
#include "report/fit/answer.h"
#include "report/fit/server.h"
#include "report/fit/smallest_card.h"
#include "report/formats/output.h"
#include "report/formats/phrases.h"
#include "report/launch/job.h"
#include "report/load/replay.h"

namespace whyoom::report::fit {
namespace {

constexpr int kDoesNotFit = 1;

// A job can run out of memory on any card, by a cap of its own or an absurd request.
[[noreturn]] void refuse_boundless(const Trial& trial) {
  std::string request;
  for (const auto& reader : trial.recordings) {
    Symbolizer symbols;
    const Process process = replay(*reader, "", symbols);
    if (process.ooms.empty()) continue;
    const Oom& oom = process.ooms.back();
    request = fmt::format(
        " with {} in use{}, on a request for {}", size_text(oom.moment.live_bytes()),
        oom.moment.ledger.limit.value_or(kUnlimited) < kUnlimited / 2 ? " under a limit of its own"
                                                                      : "",
        fmt::join(request_parts(oom.request, oom.moment), " "));
  }
  throw UserError(fmt::format("the job runs out of memory even on a simulated card of {},{}",
                              size_text(kUnlimited), request));
}

Trial run_unlimited(Runner& runner, const std::vector<std::string>& command, Horizon horizon) {
  Trial trial = runner.run(command, kUnlimited, horizon, "unlimited card");
  if (trial.is_an_engines()) return trial;
  require_sound(trial);
  if (!trial.has_run()) refuse_boundless(trial);
  return trial;
}

// If the target is not far from full, a run tells more than a rate does. The job may even end
// first.
void follow_growth(Runner& runner, const std::vector<std::string>& command, Answer& answer) {
  constexpr int64_t kMostTimesLonger = 10;
  if (!answer.growth || !answer.is_open_ended || !answer.target || !answer.target->has_run) return;
  Target& target = *answer.target;
  const int64_t expected = answer.growth->fills_in_step(answer.room_on(target.gpu));
  if (expected > kMostTimesLonger * answer.steps) return;
  const Trial trial = runner.run(command, target.gpu.bytes,
                                 {false, static_cast<uint32_t>(2 * expected), 0, 0, true},
                                 size_text(target.gpu.bytes) + " card, until it is full");
  target.filled_in_step = trial.oom_in_step;
  if (trial.has_run() && trial.stop == Stop::kEnded) answer.is_open_ended = false;
}

Answer find_answer(const Options& options) {
  const std::optional<Gpu> gpu =
      options.gpu ? std::optional(find_gpu(*options.gpu, "--gpu")) : std::nullopt;
  std::optional<Searched> search;
  if (options.search) search = {parse_range(*options.search, options.command)};
  Runner runner(options, gpu);
  const Horizon horizon{options.to_end,
                        options.steps ? static_cast<uint32_t>(*options.steps) + 1 : 0};

  // A run on the target that fits serves as well as one on an unlimited card.
  std::vector<std::string> command = options.command;
  std::optional<Target> target;
  std::optional<Trial> reference;
  if (gpu) target = {*gpu};
  if (target && search) {
    auto found = largest_value(runner, command, search->range, target->gpu.bytes, horizon);
    command = with_value(command, found ? found->value : search->range.low);
    if (found) {
      search->largest = found->value;
      const int64_t more =
          (runner.context() == 0 ? kRealContext : 0) + uncounted_buffers(found->trial);
      search->with_margin = largest_within(runner, options.command, search->range.low, *found,
                                           target->gpu.bytes * 100 / (100 + kMarginPercent) - more);
      reference = std::move(found->trial);
    }
  } else if (target) {
    Trial trial =
        runner.run(command, target->gpu.bytes, horizon, size_text(target->gpu.bytes) + " card");
    if (trial.is_an_engines()) return servers_answer(runner, command, std::move(trial), gpu);
    if (trial.oom_in_step > 0U) target->filled_in_step = trial.oom_in_step;
    if (trial.has_run() && trial.peak() != nullptr) reference = std::move(trial);
  }
  if (target) target->has_run = reference.has_value();
  if (!reference) reference = run_unlimited(runner, command, horizon);
  if (reference->is_an_engines()) {
    Answer answer =
        servers_answer(runner, command, *reference, target && target->has_run ? gpu : std::nullopt);
    std::tie(answer.target, answer.search) = std::pair(target, search);
    return answer;
  }

  const Smallest smallest = smallest_card(runner, command, *reference);
  Answer answer = answer_from(*reference, smallest, runner, smallest.trial.card);
  answer.target = target;
  answer.search = search;
  follow_growth(runner, command, answer);
  if (answer.growth) answer.kept_by = holder_of_growth(runner);
  // Holders are looked for only after an OOM.
  if (answer.growth && !answer.kept_by && answer.growth->per_step >= kMiB) {
    const int64_t card = smallest.trial.card - answer.steps / 4 * answer.growth->per_step;
    runner.run(command, card, reference->reached, size_text(card) + " card, to see what grows");
    answer.kept_by = holder_of_growth(runner);
  }
  answer.runs = runner.runs();
  return answer;
}

}  // namespace

int fit_command(const Options& options) {
  if (options.command.empty())
    throw UserError("a command is required, as in: whyoom fit -- python train.py");
  const Output output{options.output};
  output.require_writable();  // now, not after minutes
  if (options.allowed.with_variables().writes)
    log_warning("the job will run several times, and may write meaningless results to real files.");
  try {
    const Answer answer = find_answer(options);
    output.write([&](std::ostream& out) {
      out << (options.format == "json" ? answer_json(answer) : answer_text(answer));
    });
    return answer.fits_target() ? 0 : kDoesNotFit;
  } catch (const Interrupted& interrupted) {
    return end_like(interrupted.signal);  // the status of a death by signal is its number
  }
}

}  // namespace whyoom::report::fit
