#include "report/formats/phrases.h"

#include <fmt/format.h>

#include <cmath>

#include "report/base/sizes.h"
#include "report/base/terminal.h"
#include "report/model/engine.h"
#include "report/model/step_need.h"
#include "report/model/user_line.h"

namespace whyoom::report {
namespace {

// What more could have been allocated: the pool reuses its idle part before it asks for more.
Bytes headroom(const Moment& moment) {
  const Ledger& ledger = moment.ledger;
  if (!ledger.free) return std::nullopt;
  const int64_t below_limit = ledger.limit ? *ledger.limit - ledger.tensors.value_or(0) : INT64_MAX;
  // TensorFlow's pool can pass its own limit.
  return std::max<int64_t>(0, std::min(*ledger.free + ledger.pool_unused.value_or(0), below_limit));
}

}  // namespace

std::string program_text(const Program& program) {
  return "temporaries of " + program.name.value_or("a compiled function");
}

std::vector<std::string> request_parts(const Request& request, const Moment& moment) {
  const Origin& origin = request.origin;
  const StackFrame* frame = user_frame(*origin.stack);
  std::vector<std::string> parts{request.bytes
                                     ? (request.is_approximate ? "about " : "") +
                                           format_size(static_cast<double>(*request.bytes))
                                     : "an unknown size"};
  if (request.call) {
    const bool is_context = request.call->find("CtxCreate") != std::string::npos ||
                            request.call->ends_with("CtxRetain") || *request.call == "cuInit";
    parts = {is_context ? "the CUDA context, which every process needs on a card"
                        : "the driver's own memory, for " + *request.call};
  }
  if (origin.library) parts.push_back("for " + *origin.library);
  if (origin.program) {
    parts.push_back("XLA's buffer for the " + program_text(*origin.program));
    if (frame != nullptr) parts.push_back(place_of(frame));
    return parts;
  }
  if (origin.shape) {
    parts.push_back("shape" + shape_text(*origin.shape) +
                    (origin.dtype ? " " + *origin.dtype : ""));
  }
  const Text owner = origin.layer       ? layer_text(origin.model, *origin.layer,
                                                     has_several_models(moment, origin.model))
                     : frame != nullptr ? frame->function
                                        : std::nullopt;
  if (owner) parts.push_back((origin.op ? *origin.op + " in " : "in ") + *owner);
  if (!owner && origin.op) parts.push_back(*origin.op);
  if (frame != nullptr) parts.push_back(place_of(frame));
  return parts;
}

std::string advice_text(const Advice& advice) {
  std::vector<std::string> effects;
  if (advice.saving) {
    effects.push_back(fmt::format("saves {}{}",
                                  advice.bound == Bound::kExact      ? ""
                                  : advice.bound == Bound::kEstimate ? "about "
                                                                     : "at most ",
                                  size_text(*advice.saving)));
  }
  if (advice.is_enough) {
    effects.emplace_back(*advice.is_enough ? "enough for the step" : "not enough alone");
  } else if (advice.saving) {
    effects.emplace_back("may not be enough");
  }
  if (advice.changes_results)
    effects.emplace_back(*advice.changes_results ? "changes the results" : "same results");
  return effects.empty() ? advice.text + "."
                         : fmt::format("{} ({}).", advice.text, fmt::join(effects, "; "));
}

std::string no_cause_text(const Moment& moment) {
  return moment.coverage.integrity == Integrity::kWhole
             ? "None that whyoom knows fits. What holds the memory is listed below."
             : "Not known: too much of the recording is missing or damaged.";
}

std::string unexplained_name(const Moment& moment) {
  const Ledger& ledger = moment.ledger;
  if (!ledger.free) return "free or unexplained";
  std::vector<std::string> unmeasured;
  if (moment.gpu && !ledger.context) unmeasured.emplace_back("context");
  if (moment.gpu && !ledger.other_processes) unmeasured.emplace_back("other processes");
  return unmeasured.empty() ? "unexplained"
                            : fmt::format("unexplained ({})", fmt::join(unmeasured, ", "));
}

std::string coverage_text(const Coverage& seen, bool simulated) {
  // Rounded down: 100% has to mean all.
  std::string text =
      seen.shape && seen.layer
          ? fmt::format("{:.0f}% of tensor bytes have a shape, {:.0f}% a layer or line.",
                        std::floor(*seen.shape * 100), std::floor(*seen.layer * 100))
          : "No live tensors were recorded.";
  if (simulated) text += " The GPU was simulated.";
  for (const std::string& gap : seen.missing) text += " Missing: " + gap + ".";
  return text;
}

std::string device_in_full(const Moment& moment) {
  std::vector<std::string> facts;
  if (moment.device_name) facts.push_back(*moment.device_name);
  if (moment.ledger.capacity)
    facts.push_back((moment.gpu ? "" : "limit ") + size_text(*moment.ledger.capacity));
  const bool is_pinned =
      moment.pools.empty() && moment.allocations.empty() && moment.ledger.tensors;
  return (moment.gpu  ? ""
          : is_pinned ? "pinned "
                      : "the pool in ") +
         device_text(moment) + (facts.empty() ? "" : fmt::format(" ({})", fmt::join(facts, ", ")));
}

std::string oom_text(const Process& process, const Oom& oom) {
  if (oom.is_refusal) {
    return fmt::format("{} refused to start for lack of memory on {}", name_of(process.engine.name),
                       oom.moment.ledger.capacity ? device_in_full(oom.moment) : "its GPUs");
  }
  return device_in_full(oom.moment) + " ran out of memory" +
         when_text(oom.moment, oom.request.phase);
}

std::string aftermath_text(const Process& process, const Oom& oom) {
  if (oom.outcome == Outcome::kRecovered) return "The job went on after this.";
  if (oom.outcome == Outcome::kPending)
    return "This report is provisional: the job is still running, and may recover.";
  if (process.is_snapshot()) return {};
  if (&oom != &process.ooms.back())
    return fmt::format("Later requests failed too. The job finished no step, and {}.",
                       ending_text(process));
  if (process.exit_code == 0)
    return "The job caught this, did no more work, and exited with code 0.";
  if (oom.allocations_after > 0) {
    return fmt::format("The job made {} more allocations, finished no step, and {}.",
                       oom.allocations_after, ending_text(process));
  }
  return process.exit_code ? "" : fmt::format("The job then {}.", ending_text(process));
}

std::string step_need_text(const Process& process, const Oom& oom) {
  const std::optional<StepNeed> need = step_need(process, oom);
  if (!need || oom.is_refusal || engine_of(oom.request.origin) != Engine::Name::kNone) return {};
  const std::string size = size_text(need->bytes);
  if (!need->is_lower_bound) return fmt::format("About {}, going by the finished steps.", size);
  return fmt::format("At least {}: {}.", size,
                     oom.history.largest_finished_peak != 0
                         ? "the finished steps do not show how much more"
                         : "no step had finished. `whyoom fit` finds the rest");
}

std::string command_text(const Process& process) {
  std::string command;
  for (const std::string& word : process.command)
    command.append(command.empty() ? "" : " ").append(shell_quoted(word));
  return command;
}

std::string recovered_text(const Process& process) {
  const Oom* last = nullptr;
  for (const Oom& oom : process.ooms) {
    if (oom.outcome == Outcome::kRecovered) last = &oom;
  }
  if (last == nullptr) return {};
  const char* kind = last->moment.gpu ? "GPU" : "host";
  const bool is_all = last == &process.ooms.back();
  return fmt::format(
      "{} went on after {}{}: {}", process_text(process),
      is_all && process.oom_count > 1
          ? fmt::format("{} failed {} allocations, the last", process.oom_count, kind)
          : fmt::format("a failed {} allocation", kind),
      when_text(last->moment), fmt::join(request_parts(last->request, last->moment), ", "));
}

std::string peak_text(const std::vector<Process>& processes) {
  const Process* owner = nullptr;
  const Moment* fullest = nullptr;
  const auto room = [](const Moment& moment) {
    return std::tuple(!moment.gpu, headroom(moment).value_or(INT64_MAX), -moment.live_bytes());
  };
  for (const Process& process : processes) {
    for (const Moment& peak : process.peaks) {
      if (fullest != nullptr && room(*fullest) <= room(peak)) continue;
      fullest = &peak;
      owner = &process;
    }
  }
  if (fullest == nullptr) return {};
  const Bytes capacity = fullest->ledger.capacity;
  const Bytes spare = headroom(*fullest);
  return fmt::format("peak {}{} {}{}{}{}, headroom {}", size_text(fullest->live_bytes()),
                     capacity ? " of " + size_text(*capacity) : "",
                     !fullest->gpu      ? "in "
                     : owner->simulated ? "on simulated "
                                        : "on ",
                     device_text(*fullest),
                     processes.size() > 1 ? " (" + process_text(*owner) + ")" : "",
                     when_text(*fullest), spare ? size_text(*spare) : "not measured");
}

}  // namespace whyoom::report
