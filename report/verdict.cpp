#include "report/verdict.h"

#include <algorithm>

#include "report/causes/causes.h"

namespace whyoom::report {
namespace {

// How far the clocks of two hosts may be taken to disagree.
constexpr uint64_t kClockDoubtNanoseconds = 2'000'000'000;

std::optional<uint64_t> time_of_failure(const Process& process) {
  const Oom* oom = process.open_oom();
  if (oom != nullptr && oom->outcome == Outcome::kFatal) return oom->unix_nanoseconds;
  const Fault* fault = process.ended != Ending::kRunning ? process.open_fault() : nullptr;
  return fault != nullptr ? std::optional(fault->unix_nanoseconds) : std::nullopt;
}

std::string_view verdict_on(const Process& failed) {
  if (const Oom* oom = failed.open_oom()) {
    if (!oom->moment.causes.empty() && oom->moment.causes[0].id == "not-oom") return "not-memory";
    return oom->moment.gpu ? "gpu-memory" : "host-memory";
  }
  return failed.open_fault()->was_memory_short == false ? "not-memory" : "undecided";
}

}  // namespace

Report judge(std::vector<Process> processes) {
  for (Process& process : processes) causes::diagnose(process);
  const auto order = [](const Process& process) {
    return std::pair(time_of_failure(process).value_or(UINT64_MAX), process.rank);
  };
  std::stable_sort(processes.begin(), processes.end(),
                   [&](const Process& a, const Process& b) { return order(a) < order(b); });
  Report report{"no-failure", std::nullopt, std::move(processes)};
  const auto any = [&](auto matches) {
    return std::any_of(report.processes.begin(), report.processes.end(), matches);
  };
  if (const auto first =
          report.processes.empty() ? std::nullopt : time_of_failure(report.processes[0])) {
    report.verdict = verdict_on(report.processes[0]);
    report.first_failure = FirstFailure{0, any([&](const Process& other) {
                                          const auto time = time_of_failure(other);
                                          return time && other.host != report.processes[0].host &&
                                                 *time - *first < kClockDoubtNanoseconds;
                                        })};
  } else if (any([](const Process& process) {
               return process.open_oom() != nullptr || process.open_fault() != nullptr ||
                      (!process.succeeded && process.ended != Ending::kRunning);
             })) {
    // Most host memory is not recorded, so that is not ruled out.
    report.verdict = "undecided";
  }
  return report;
}

}  // namespace whyoom::report
