// The explanation for a terminal, laid out like the report.
#include <fmt/format.h>

#include <algorithm>

#include "report/base/terminal.h"
#include "report/explain/characters.h"
#include "report/explain/explanation.h"
#include "report/explain/names.h"
#include "report/formats/engine.h"
#include "report/formats/phrases.h"
#include "report/model/user_line.h"

namespace whyoom::report::explain {
namespace {

constexpr size_t kLaterFailures = 3;
constexpr size_t kNamed = 4;
constexpr size_t kChunkRows = 3;

using Parts = std::vector<std::string>;

std::string gpu_headline(const Event& event, const Card& card) {
  const Text phase = name_of(request_of(event).phase);
  const Bytes capacity = card.ledger.capacity;
  return fmt::format(
      "{}{} ran out of memory{}", event.gpu ? fmt::format("GPU {}", *event.gpu) : "the GPU",
      capacity
          ? fmt::format(" ({}{})", card.is_only_the_pool ? "pool of " : "", size_text(*capacity))
          : "",
      phase ? " in " + *phase : "");
}

std::string headline(const Explanation& explanation, const Event& decisive) {
  switch (explanation.verdict) {
    case Verdict::kGpuMemory:
      if (decisive.kind == Kind::kRefusal)
        return fmt::format("{} refused to start for lack of GPU memory",
                           name_of(explanation.findings.engine.name));
      return gpu_headline(decisive, explanation.card);
    case Verdict::kHostMemory:
      return "the host ran out of memory, not the GPU";
    case Verdict::kNotMemory:
      return "the job failed, but not for lack of memory";
    default:
      return "the job failed, and the log does not say whether memory ran out";
  }
}

std::string lines(std::string_view label, const Parts& sentences) {
  std::string out;
  for (const std::string& sentence : sentences)
    out += paragraph(out.empty() ? label : "", sentence);
  return out;
}

std::string causes(const Explanation& explanation) {
  Parts evidence;
  Parts advice;
  for (const LikelyCause& cause : explanation.causes) {
    evidence.push_back(cause.evidence);
    advice.push_back(cause.advice);
  }
  const Ledger& ledger = explanation.card.ledger;
  if (evidence.empty() && explanation.verdict == Verdict::kGpuMemory) {
    evidence.push_back(ledger.tensors
                           ? fmt::format("None identified. Live tensors hold {}, and the log does "
                                         "not say what they are.",
                                         size_text(*ledger.tensors))
                           : "None identified. The log does not say what held the card.");
    advice.emplace_back(
        "Record the next run, as below. A smaller batch helps if activations fill the card, but "
        "not "
        "if weights, a leak or another process do.");
  }
  if (!explanation.to_decide.empty()) advice.push_back(explanation.to_decide);
  return lines("CAUSE", evidence) + lines("TRY", advice) + lines("WON'T HELP", explanation.futile);
}

std::string ranks_text(const std::vector<FailedRank>& ranks) {
  Parts named;
  for (size_t i = 0; i < std::min(ranks.size(), kNamed); ++i) {
    named.push_back(std::to_string(ranks[i].rank));
  }
  return fmt::format("rank{} {}{}", ranks.size() > 1 ? "s" : "", fmt::join(named, ", "),
                     ranks.size() > kNamed ? " and more" : "");
}

Parts event_parts(const Event& event) {
  Request request = request_of(event);
  // The user's line is told from the framework's by paths, and a log may come from Windows.
  Stack stack = *request.origin.stack;
  for (StackFrame& frame : stack) {
    frame.file = with_forward_slashes(frame.file);
  }
  request.origin.stack = std::make_shared<const Stack>(std::move(stack));
  Parts parts = request_parts(request, Moment());
  if (!is_allocation(event.kind) || (!event.request && !event.shape)) {
    parts[0] = "\"" + event.quote + "\"";
  }
  if (event.kind == Kind::kOnHost) parts.emplace_back("in host memory");
  if (!event.ranks.empty()) parts.push_back(ranks_text(event.ranks));
  return parts;
}

std::string failures(const Explanation& explanation, const Event& decisive) {
  const auto all = std::span(explanation.failures).subspan(explanation.recovered);
  const bool is_listed = is_allocation(decisive.kind);
  // A quoted error is wrapped, and not cut: any word of it may be the one that matters.
  const Parts parts = event_parts(decisive);
  std::string out = is_listed ? paragraph("FAILED", parts, "  ")
                              : paragraph("LOGGED", fmt::format("{}", fmt::join(parts, ", ")));
  const size_t first = is_listed ? 1 : 0;
  const size_t end = std::min(all.size(), first + kLaterFailures);
  for (size_t i = first; i < end; ++i) {
    out += paragraph(i > first ? "" : is_listed ? "THEN" : "ALSO", event_parts(all[i]), "  ");
  }
  if (all.size() > end) {
    out += paragraph(
        "", fmt::format("and {}{} more", explanation.findings.has_unlisted_failures ? "over " : "",
                        all.size() - end));
  }
  if (const std::optional<PeakBuffer>& buffer = decisive.peak_buffer) {
    Parts value{"XLA's largest value:", size_text(buffer->size.value)};
    if (buffer->shape) value.push_back("shape" + shape_text(*buffer->shape) + " " + buffer->dtype);
    if (!buffer->node.empty()) value.push_back(buffer->node);
    if (buffer->frame) value.push_back(place_of(&*buffer->frame));
    out += paragraph("NEEDED FOR", value, "  ");
  }
  return out;
}

std::string earlier(const Explanation& explanation) {
  if (explanation.recovered == 0) return {};
  return paragraph(
      "EARLIER",
      fmt::format("The job went on after a failed allocation: {}.",
                  fmt::join(event_parts(explanation.failures[explanation.recovered - 1]), ", ")));
}

std::string chunks(const Snapshot& snapshot) {
  Parts parts;
  for (const auto& [each, count] : snapshot.chunks) {
    const int64_t tensors = snapshot.figures.value(Field::kInUse).value_or(0);
    if (parts.size() == kChunkRows || each * count < tensors / 100) break;
    parts.push_back(fmt::format("{}{} x {}", parts.empty() ? "" : "+ ", count, size_text(each)));
  }
  return parts.empty() ? "" : paragraph("HELD BY", parts, " ");
}

std::string pids_text(const std::vector<ListedProcess>& processes) {
  Parts pids;
  for (size_t i = 0; i < std::min(processes.size(), kNamed); ++i) {
    pids.push_back(std::to_string(processes[i].pid));
  }
  return fmt::format(" (pid {}{})", fmt::join(pids, ", "),
                     processes.size() > kNamed ? ", ..." : "");
}

std::string card_text(const Card& card, const Event& event) {
  const Ledger& ledger = card.ledger;
  if (!ledger.tensors && !ledger.free) return {};
  const std::tuple<std::string_view, Bytes, std::string> rows[] = {
      {"tensors", ledger.tensors, ""},
      {"idle pool", ledger.pool_unused, ""},
      {"context and libraries", ledger.outside_pool, ""},
      {"other processes", ledger.other_processes, pids_text(card.neighbours)},
      {ledger.free ? "unexplained" : "free or unexplained", ledger.unexplained, ""},
      {"free", ledger.free, ""}};
  Parts parts;
  for (const auto& [name, bytes, detail] : rows) {
    if (!bytes || (*bytes == 0 && name != "free")) continue;
    parts.push_back(
        fmt::format("{}{} {}{}", parts.empty() ? "" : "+ ", name, size_text(*bytes), detail));
  }
  parts.push_back(ledger.capacity ? "= " + size_text(*ledger.capacity) : "(capacity unknown)");
  std::string out = paragraph(card.is_only_the_pool ? "POOL" : "CARD", parts, " ");

  Parts notes;
  const int64_t outside = card.outside().value_or(0);
  if (ledger.capacity && outside > *ledger.capacity / 200) {
    notes.push_back(
        fmt::format("{} is outside {}.", size_text(outside),
                    event.message->source == Source::kPyTorch ? "PyTorch" : "the pool"));
  }
  if (ledger.capacity && card.pool() > ledger.capacity) {
    notes.emplace_back("The pool is larger than the card, so part of it is in host memory.");
  }
  if (ledger.limit && !card.is_only_the_pool) {
    notes.push_back(fmt::format("The pool's limit is {}.", size_text(*ledger.limit)));
  }
  if (card.is_approximate) notes.emplace_back("The log's figures are rounded.");
  return notes.empty() ? out : out + paragraph("", notes, " ");
}

// A path that is too long for a line is left out: shortened, it would be of no use.
std::string next_time(const std::string& library) {
  const std::string preload = printable("or LD_PRELOAD=" + shell_quoted(library) + " COMMAND");
  const std::string line = paragraph("", Parts{preload}, "");
  return paragraph("NEXT TIME", "whyoom run -- COMMAND") + (contains(line, preload) ? line : "");
}

std::string all_clear(const Explanation& explanation) {
  const Findings& findings = explanation.findings;
  std::string out = explanation.recovered == 0
                        ? "whyoom: no failure was found in this log\n\n"
                        : "whyoom: this log does not end in a failure\n\n" + earlier(explanation);
  if (findings.first(Kind::kWarning) != nullptr || findings.first(Kind::kRetried) != nullptr ||
      findings.first(Kind::kScratch) != nullptr) {
    out += paragraph("WARNINGS",
                     "Memory was short at times, but the framework retries or does without after "
                     "the requests that were refused.");
  }
  return out + paragraph("UNKNOWN",
                         "A job that is killed may print nothing. If this one died, explain its "
                         "standard error, the scheduler's output or dmesg.");
}

}  // namespace

std::string render_text(const Explanation& explanation, const std::string& library) {
  if (!explanation.decisive) return all_clear(explanation) + next_time(library);
  const Event& decisive = *explanation.decisive;
  std::string out =
      fmt::format("whyoom: {}\n\n{}\n{}\n", headline(explanation, decisive), causes(explanation),
                  failures(explanation, decisive) + earlier(explanation));
  if (const std::string state = engine_text(explanation.findings.engine, {}) +
                                chunks(decisive.snapshot) + card_text(explanation.card, decisive);
      !state.empty()) {
    out += state + "\n";
  }
  if (!explanation.unknown.empty()) {
    out += paragraph("UNKNOWN",
                     fmt::format("The log cannot tell {}.", fmt::join(explanation.unknown, "; ")));
  }
  return out + next_time(library);
}

}  // namespace whyoom::report::explain
