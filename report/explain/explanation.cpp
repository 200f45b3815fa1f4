#include "report/explain/explanation.h"

#include <algorithm>
#include <span>

#include "report/explain/advice.h"
#include "report/explain/characters.h"

namespace whyoom::report::explain {
namespace {

constexpr int64_t kShortOfMemory = int64_t{256} << 20;

// Exceptions that say only that some other process died, or that hint at memory without proof.
constexpr std::string_view kInconclusive[] = {
    "ChildFailed",       "ProcessExited", "CalledProcess", "BrokenP",
    "Connection",        "EOFError",      "DistBackend",   "DistNetwork",
    "DistStore",         "NCCL",          "imeout",        "timed out",
    "exited unexpected", "Died",          "Dead",          "Terminated",
    "Crashed",           "Signal",        "OutOfMemory",   "ResourceExhausted",
    "RESOURCE_EXH",      "of memory",     "unknown error", "Engine core in"};

struct Judgement {
  Verdict verdict;
  const Event* decisive;
};

std::vector<Event> failures_in(const Findings& findings) {
  // Autotuning tries scratch sizes that do not fit, and goes on if any algorithm is left.
  const bool found_no_algorithm = std::ranges::any_of(findings.events, [](const Event& event) {
    return event.kind == Kind::kLookAlike && event.message->source == Source::kCudnn;
  });
  std::vector<Event> failures;
  for (const Event& event : findings.events) {
    if (is_allocation(event.kind) && (event.kind != Kind::kScratch || found_no_algorithm)) {
      failures.push_back(event);
    }
  }
  const auto ended_job = [](const Event& event) {
    return event.was_raised && !event.is_refused_pinning();
  };
  if (std::ranges::any_of(failures, ended_job)) {
    std::erase_if(failures, [](const Event& event) { return event.is_refused_pinning(); });
  }
  return failures;
}

Judgement judge_look_alike(const Findings& findings, const Event& look_alike) {
  const Bytes free = findings.facts.value(Field::kFree);
  if (free && *free >= kOrdinaryContext) return {Verdict::kNotMemory, &look_alike};
  const bool was_short = free ? *free < kShortOfMemory : findings.first(Kind::kRetried) != nullptr;
  return {was_short ? Verdict::kGpuMemory : Verdict::kUndecided, &look_alike};
}

Judgement judge(const Findings& findings, std::span<const Event> failures) {
  const Event* fault = findings.first(Kind::kFault);
  const Event* host_kill = findings.first(Kind::kHostKill);
  // After a fault every call to the device fails, some of them as if memory were short.
  if (!failures.empty() && (fault == nullptr || failures[0].offset < fault->offset)) {
    // A job that only logged a failure, and was killed later, got past that failure.
    const auto raised = std::ranges::find(failures, true, &Event::was_raised);
    const bool was_survived = host_kill != nullptr && raised == failures.end();
    const bool came_second = host_kill != nullptr && host_kill->offset < failures[0].offset;
    if (was_survived || came_second) return {Verdict::kHostMemory, host_kill};
    const Event& first = failures[0];
    return {first.kind == Kind::kOnHost ? Verdict::kHostMemory : Verdict::kGpuMemory, &first};
  }
  if (host_kill != nullptr && (fault == nullptr || host_kill->offset < fault->offset)) {
    return {Verdict::kHostMemory, host_kill};
  }
  if (fault != nullptr) return {Verdict::kNotMemory, fault};
  if (const Event* event = findings.first(Kind::kRefusal)) return {Verdict::kGpuMemory, event};
  if (const Event* event = findings.first(Kind::kSharedMemory)) {
    return {Verdict::kHostMemory, event};
  }
  if (const Event* event = findings.first(Kind::kBusError)) return {Verdict::kUndecided, event};
  if (const Event* event = findings.first(Kind::kLookAlike)) {
    return judge_look_alike(findings, *event);
  }
  if (const Event* event = findings.first(Kind::kStopped)) return {Verdict::kNotMemory, event};
  if (const Event* event = findings.first(Kind::kKill)) return {Verdict::kUndecided, event};
  if (const Event* event = findings.first(Kind::kException)) {
    const bool is_inconclusive = std::ranges::any_of(
        kInconclusive, [&](std::string_view part) { return contains(event->quote, part); });
    return {is_inconclusive ? Verdict::kUndecided : Verdict::kNotMemory, event};
  }
  if (const Event* event = findings.first(Kind::kCrash)) return {Verdict::kUndecided, event};
  if (const Event* event = findings.first(Kind::kError)) return {Verdict::kUndecided, event};
  return {Verdict::kNoFailure, nullptr};
}

}  // namespace

Explanation explain(Findings findings) {
  Explanation out;
  out.findings = std::move(findings);
  out.failures = failures_in(out.findings);
  // What the job got past is not why it ended. A fault or a kill is never got past.
  const auto is_past = [&](const Event& event) {
    if (event.kind == Kind::kRefusal)
      return out.findings.engine.refusal == journal::Engine::Refusal::kNone;
    return out.findings.got_past(event) &&
           (is_allocation(event.kind) || event.kind == Kind::kException ||
            event.kind == Kind::kError || event.kind == Kind::kLookAlike);
  };
  out.recovered = std::stable_partition(out.failures.begin(), out.failures.end(), is_past) -
                  out.failures.begin();
  std::erase_if(out.findings.events, is_past);
  const auto [verdict, decisive] =
      judge(out.findings, std::span(out.failures).subspan(out.recovered));
  out.verdict = verdict;
  if (decisive == nullptr) return out;
  out.decisive = *decisive;
  if (is_allocation(decisive->kind) || decisive->kind == Kind::kRefusal ||
      decisive->kind == Kind::kLookAlike) {
    Figures facts = out.findings.facts;
    if (const journal::Engine& said = out.findings.engine;
        said.refusal == journal::Engine::Refusal::kLacksShare && said[said.kCapacity]) {
      constexpr int64_t kRounding = 5 << 20;
      facts[Field::kCapacity] = {said[said.kCapacity].value_or(0), kRounding};
      facts[Field::kFree] = {said[said.kFreeAtStart].value_or(0), kRounding};
    }
    out.card = card_at(*decisive, facts);
  }
  advise(*decisive, out);
  return out;
}

}  // namespace whyoom::report::explain
