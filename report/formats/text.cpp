// The report for a terminal or a log: about 25 lines of at most 100 columns for a failure.
#include <fmt/format.h>

#include <filesystem>
#include <map>

#include "report/base/terminal.h"
#include "report/diagnose/verdict.h"
#include "report/formats/engine.h"
#include "report/formats/formats.h"
#include "report/formats/holders.h"
#include "report/formats/phrases.h"
#include "report/model/user_line.h"

namespace whyoom::report {
namespace {

// A failure gets the first of these with which it fits on a screen.
constexpr Room kRooms[] = {{}, {5, 2, 2}, {4, 2, 2}, {4, 1, 2}, {3, 1, 2}};
constexpr size_t kScreenLines = 23;  // without the last two
constexpr Room kTightRooms[] = {{3, 1, 2}, {2, 1, 2}, {2, 1, 1}};
constexpr size_t kOtherRequests = 2;

using Cells = std::vector<std::string>;

// PyTorch's pool alone has nothing to add to the ledger.
std::string pools(const std::vector<Pool>& pools) {
  if (pools.empty() || (pools.size() == 1 && !pools[0].limit)) return {};
  Cells parts;
  for (const Pool& pool : pools) {
    parts.push_back(fmt::format("{}'s {}:", name_of(pool.framework), pool.name.value_or("pool")));
    std::string& part = parts.emplace_back(pool.used ? size_text(*pool.used) + " in use" : "");
    if (pool.reserved)
      part += fmt::format("{}{} taken", pool.used ? " of " : "", size_text(*pool.reserved));
    if (pool.limit) part += fmt::format(", limit {}", size_text(*pool.limit));
    part += ".";
  }
  return paragraph("POOL", parts, " ");
}

// The libraries behind the blocks, in brackets.
std::string libraries_text(const Moment& moment) {
  std::map<std::string, int64_t> sums;
  for (const Allocation& allocation : moment.allocations) {
    if (!allocation.is_tensor() && allocation.origin.library)
      sums[*allocation.origin.library] += allocation.bytes;
  }
  Cells parts;
  for (const auto& [library, bytes] : sums) parts.push_back(library + " " + size_text(bytes));
  return parts.empty() ? "" : fmt::format(" ({})", fmt::join(parts, ", "));
}

std::string neighbours_text(const Moment& moment) {
  constexpr size_t kNamed = 2;
  Cells parts;
  for (const auto& [pid, name, bytes, rank] : moment.neighbours) {
    if (parts.size() == kNamed) break;
    parts.push_back(
        fmt::format("pid {}{}{}", pid, name ? " " + *name : "",
                    bytes && moment.neighbour_count > 1 ? " " + size_text(*bytes) : ""));
  }
  if (moment.neighbour_count > parts.size())
    parts.push_back(fmt::format("{} more", moment.neighbour_count - parts.size()));
  return parts.empty() ? "" : fmt::format(" ({})", fmt::join(parts, ", "));
}

std::string card(const Moment& moment) {
  const Ledger& ledger = moment.ledger;
  if (!moment.gpu && moment.pools.empty()) return {};
  const std::tuple<std::string, Bytes, std::string> rows[] = {
      {"tensors", ledger.tensors, ""},
      {"idle pool", ledger.pool_unused, ""},
      {ledger.tensors.value_or(0) > 0 ? "outside the pool" : "blocks", ledger.outside_pool,
       libraries_text(moment)},
      {"context", ledger.context, ""},
      {"other processes", ledger.other_processes, neighbours_text(moment)},
      {unexplained_name(moment), ledger.unexplained, ""},
      {"free", ledger.free, ""},
  };
  Cells parts;
  for (const auto& [name, bytes, detail] : rows) {
    if (!bytes || (*bytes == 0 && name != "free")) continue;
    parts.push_back(
        fmt::format("{}{} {}{}", parts.empty() ? "" : "+ ", name, size_text(*bytes), detail));
  }
  parts.push_back(ledger.capacity ? "= " + size_text(*ledger.capacity) : "(capacity unknown)");
  return paragraph(moment.gpu ? "CARD" : "HOST", parts, " ");
}

std::string besides(const Moment& moment) {
  const std::pair<std::string_view, const OffCard&> kinds[] = {
      {"managed", moment.managed},
      {"imported", moment.imported},
      {"pinned on the host", moment.pinned}};
  Cells parts;
  for (const auto& [name, off_card] : kinds) {
    if (off_card.bytes < 1 << 20) continue;
    parts.push_back(fmt::format("{} {}, most at {}.", size_text(off_card.bytes), name,
                                place_of(user_frame(*off_card.allocations[0].origin.stack))));
  }
  return parts.empty() ? "" : paragraph("BESIDES", parts, " ");
}

std::string headline(const std::string& text, const std::string& right) {
  const std::string left = printable("whyoom: " + text);
  const size_t used = width_of(left) + right.size() + 2;
  return used <= kColumns
             ? fmt::format("{}{}  {}\n", left, std::string(kColumns - used, ' '), right)
             : fmt::format("{}\n{:>{}}\n", shortened(left, kColumns), right, kColumns);
}

std::string state(const Process& process, const Moment& moment, const View& view,
                  const Origin& failed = {}, Room room = {}) {
  return holders_text(moment, failed, room, view) + "\n" + engine_text(process.engine, moment) +
         card(moment) + pools(moment.pools) + besides(moment) +
         paragraph("COVERAGE", coverage_text(moment.coverage, process.simulated));
}

std::string other_failures(const Oom& oom) {
  std::string out;
  for (size_t i = 0; i < std::min(oom.others.size(), kOtherRequests); ++i) {
    const auto& [gpu, request] = oom.others[i];
    Cells parts = request_parts(request, oom.moment);
    if (gpu != oom.moment.gpu)
      parts.push_back(gpu ? fmt::format("on GPU {}", *gpu) : "in host memory");
    if (i + 1 == kOtherRequests && oom.others.size() > kOtherRequests) {
      parts.push_back(fmt::format("and {} more", oom.others.size() - kOtherRequests));
    }
    out += paragraph(i == 0 ? "THEN" : "", parts, "  ");
  }
  return out;
}

// `room` is for advice. The first cause gets all that the others leave.
std::string diagnosis(const std::vector<Cause>& causes, size_t room) {
  const Cause& first = causes[0];
  std::string out =
      paragraph("CAUSE", fmt::format("{} See docs/causes.md#{}", first.finding, name_of(first.id)));
  if (!first.kept_by.empty()) out += paragraph("KEPT BY", first.kept_by);
  for (size_t i = 1; i < causes.size(); ++i)
    out += paragraph(i == 1 ? "ALSO" : "", causes[i].finding);
  // Once the first advice is enough, a smaller batch or model would be a needless sacrifice.
  const auto is_needless = [&](const Cause& cause) {
    return first.advice[0].is_enough == true && cause.id >= CauseId::kOutlierBatch;
  };
  size_t others = 0;
  while (others < std::min(causes.size() - 1, room / 2) && !is_needless(causes[others + 1]))
    ++others;
  for (size_t i = 0; i < std::min(room - others, first.advice.size()); ++i)
    out += paragraph(i == 0 ? "TRY" : "", advice_text(first.advice[i]));
  for (size_t i = 1; i <= others; ++i) {
    const Advice& advice = causes[i].advice[0];
    if (std::ranges::count(first.advice, advice.text, &Advice::text) == 0)
      out += paragraph("", advice_text(advice));
  }
  if (!first.useless.empty()) out += paragraph("WON'T HELP", first.useless);
  return out;
}

std::string copy_note(const Process& process) {
  if (!process.copy_age) return {};
  const uint64_t age = *process.copy_age;
  return paragraph("COPY",
                   fmt::format("This is a copy from {} ago. What came after it is not known.",
                               age < 120    ? fmt::format("{} s", age)
                               : age < 7200 ? fmt::format("{} min", age / 60)
                                            : fmt::format("{} h", age / 3600)));
}

std::string host_line(const Process& process) {
  if (!process.host_memory) return {};
  const HostMemory& host = *process.host_memory;
  return paragraph("HOST RAM",
                   fmt::format("Peak {} of the {} that the {} {}, {} of it in this process.",
                               size_text(std::max(host.peak, host.own_peak)), size_text(host.limit),
                               name_of(host.source),
                               host.source == journal::Limiter::kMachine ? "has" : "allows",
                               size_text(host.own_peak)));
}

std::string host_failure(const Process& process, const Cause& cause) {
  std::string out =
      headline(fmt::format("host memory, not the GPU, ran out{}",
                           process.step != 0 ? fmt::format(" in step {}", process.step) : ""),
               process_text(process)) +
      "\n" + diagnosis({cause}, 2) + "\n" + copy_note(process) + host_line(process);
  for (const Moment& moment : process.last) {
    out += paragraph("LAST STATE", fmt::format("{} live {} {}.", size_text(moment.live_bytes()),
                                               moment.gpu ? "on" : "in", device_in_full(moment)));
  }
  return out;
}

// An engine may free its weights before it prints its refusal, or have them in other processes.
// What this one holds then says nothing of the cause.
bool has_let_go(const Engine& engine, const Oom& oom) {
  return oom.is_refusal &&
         (engine.refusal == Engine::Refusal::kNoCache ||
          engine.refusal == Engine::Refusal::kShortCache) &&
         oom.moment.live_bytes() <= engine[Engine::kWeights].value_or(0) / 2;
}

std::string failure_within(const Process& process, const Oom& oom, const View& view, Room room) {
  std::string out = headline(oom_text(process, oom), process_text(process));
  out +=
      "\n" +
      (oom.moment.causes.empty() ? paragraph("CAUSE", no_cause_text(oom.moment))
                                 : diagnosis(oom.moment.causes, room.advice)) +
      (oom.is_refusal ? ""
                      : "\n" + paragraph("FAILED", request_parts(oom.request, oom.moment), "  "));
  if (view.has_stacks) out += stack_text(*oom.request.origin.stack);
  out += other_failures(oom);
  if (const std::string next = aftermath_text(process, oom); !next.empty())
    out += paragraph("", next);
  if (const std::string need = step_need_text(process, oom); !need.empty())
    out += paragraph("STEP NEEDS", need);
  out += "\n" +
         (has_let_go(process.engine, oom)
              ? engine_text(process.engine, oom.moment) +
                    paragraph("COVERAGE", std::string("These are the engine's own figures.") +
                                              (process.simulated ? " The GPU was simulated." : ""))
              : state(process, oom.moment, view, oom.request.origin, room)) +
         copy_note(process);
  if (const Bytes hole = oom.largest_hole; hole && oom.request.bytes &&
                                           *hole >= static_cast<int64_t>(*oom.request.bytes) &&
                                           oom.request.bytes < INT64_MAX) {
    out += paragraph("POOL", fmt::format("An idle piece of {} was not used. PyTorch keeps a piece "
                                         "for the stream or CUDA graph that it was made for.",
                                         size_text(*hole)));
  }
  if (const Fault* fault = process.open_fault()) {
    out += paragraph(
        "FAULT", fmt::format("The device also had {}, {} this.", fault->name.value_or("a fault"),
                             fault->unix_nanoseconds < oom.unix_nanoseconds ? "before" : "after"));
  }
  const std::string earlier = oom.outcome == Outcome::kRecovered ? "" : recovered_text(process);
  return earlier.empty() ? out : out + paragraph("EARLIER", earlier);
}

size_t lines_in(const std::string& text) { return std::ranges::count(text, '\n'); }

std::string failure(const Process& process, const Oom& oom, const View& view) {
  if (view.shapes_tables()) return failure_within(process, oom, view, {});
  std::string out;
  for (const Room room : kRooms) {
    out = failure_within(process, oom, view, room);
    if (lines_in(out) <= kScreenLines) return out;
  }
  // A row, or a second thing to try, is worth more than a blank line.
  for (const Room room : kTightRooms) {
    out = failure_within(process, oom, view, room);
    out.erase(out.rfind("\n\n"), 1);
    if (lines_in(out) <= kScreenLines) break;
  }
  return out;
}

std::string states(const Process& process, const View& view) {
  std::string out;
  for (const Shown& shown : moments_shown(process, view)) {
    const Moment& moment = *shown.moment;
    out += "\n" +
           paragraph(
               shown.is_peak() ? "PEAK" : "LAST STATE",
               fmt::format("{} live {} {}{}.", size_text(moment.live_bytes()),
                           moment.gpu ? "on" : "in", device_in_full(moment), when_text(moment))) +
           (moment.causes.empty() ? "" : diagnosis(moment.causes, 1)) + "\n" +
           state(process, moment, view);
  }
  return out;
}

// With no failure to explain: the peak, or the last state of a job that was cut short.
std::string outcome(const Process& process, const View& view, bool with_state) {
  std::string out =
      headline(process.is_snapshot() && process.ooms.empty() ? "the snapshot holds no OOM"
                                                             : "the job " + ending_text(process),
               process_text(process));
  const std::string earlier = recovered_text(process);
  if (!earlier.empty()) out += paragraph("EARLIER", earlier);
  if (process.has_lost_failure())
    out += paragraph("UNKNOWN", "An allocation failed, but that part of the recording is lost.");
  if (!with_state) return out;
  out += copy_note(process) + host_line(process);
  if (process.ended == Ending::kExited && !process.peaks.empty() && process.open_oom() == nullptr)
    out += paragraph("HEADROOM", peak_text({process}) + ".");
  return out + states(process, view);
}

// Relative where that is shorter, as it is when the recording lies in the working directory.
std::string command_for(const Process& process) {
  std::error_code ignored;
  const std::string relative = std::filesystem::proximate(process.recording, ignored);
  const bool is_below = !relative.empty() && !relative.starts_with("..") && relative[0] != '-';
  return printable(fmt::format("whyoom report {} --format html -o oom.html",
                               shell_quoted(is_below ? relative : process.recording)));
}

// What starts the job again. The recording has one process's command, with its secrets masked.
std::string job_command(const Process& process) {
  std::vector<std::string> words = process.command;
  if (words.empty() ||
      (process.engine.name != Engine::Name::kNone && !process.settings.contains("LOCAL_RANK")) ||
      std::ranges::count(words, "-c") != 0)
    return "YOUR COMMAND";
  if (process.world_size > 1) {
    if (!process.settings.contains("LOCAL_RANK") || words.size() < 3 || words[1] != "-u")
      return "YOUR COMMAND";
    std::erase_if(words, [](const std::string& word) {
      return word.starts_with("--local") && word.find("rank=") != word.npos;
    });
    words[1] = "-m";
    words.insert(words.begin() + 2, {"torch.distributed.run",
                                     fmt::format("--nproc-per-node={}", *process.world_size)});
  }
  for (std::string& word : words) word = shell_quoted(word);
  return fmt::format("{}", fmt::join(words, " "));
}

std::string fix_line(const Process& process, const Oom& oom) {
  const auto is_kernel = [](const std::string& word) {
    return word.find("ipykernel") != word.npos;
  };
  if (process.is_snapshot() || !oom.moment.gpu || oom.outcome == Outcome::kRecovered ||
      std::ranges::any_of(process.command, is_kernel) ||
      (!oom.moment.causes.empty() && oom.moment.causes[0].id == CauseId::kNotOom))
    return {};
  // Elsewhere, `fix` would not find this failure's card.
  std::error_code ignored;
  const bool is_here = std::filesystem::proximate(process.recording, ignored).parent_path().empty();
  const Bytes card = oom.moment.ledger.capacity;
  return printable(fmt::format("Find a fix:  whyoom fix {}-- {}",
                               is_here || !card ? "" : fmt::format("--gpu {}MiB ", *card >> 20),
                               job_command(process))) +
         "\n";
}

std::string process_report(const Process& process, const View& view, bool with_state) {
  const std::string more = "\nFull report: " + command_for(process) + "\n";
  const auto with_commands = [&](const Oom& oom) {
    const std::string text = failure(process, oom, view);
    const std::string fix = fix_line(process, oom);
    const bool is_full = !fix.empty() && lines_in(text) >= kScreenLines;
    return text + more.substr(is_full ? 1 : 0) + fix;
  };
  if (view.at == At::kPeak || view.at == At::kEnd) return outcome(process, view, true);
  if (view.at == At::kOom) {
    const std::vector<Shown> shown = moments_shown(process, view);
    return shown.empty() ? outcome(process, view, false) : with_commands(*shown[0].oom);
  }
  const auto tables = [&] { return view.shapes_tables() ? states(process, view) : ""; };
  if (process.host_kill) return host_failure(process, *process.host_kill) + tables() + more;
  if (const Oom* oom = telling_oom(process)) return with_commands(*oom);
  if (const Fault* fault = process.open_fault()) {
    return headline(device_in_full(fault->moment) + " had a fault" + when_text(fault->moment),
                    process_text(process)) +
           "\n" + fault_text(process, *fault) + tables() + more;
  }
  return outcome(process, view, with_state || view.shapes_tables());
}

}  // namespace

std::string render_text(const Report& report, const View& view) {
  std::vector<std::string> parts;
  std::vector<bool> is_told(report.processes.size());
  for (const Run& run : report.runs) {
    for (const size_t member : run.members) is_told[member] = true;
    parts.push_back(run_text(report, run));
    if (const auto speaker = speaker_of(report, run, view))
      parts.push_back(process_report(*in_full(report.processes[*speaker]), view, true));
  }
  for (size_t i = 0; i < report.processes.size(); ++i) {
    if (!is_told[i] && view.includes(report.processes[i]))
      parts.push_back(process_report(*in_full(report.processes[i]), view, !report.first_failure));
  }
  if (!report.unreadable.empty()) {
    const size_t more = report.unreadable.size() - 1;
    parts.push_back(paragraph(
        "UNREAD",
        fmt::format("{}{}. The job may have failed there first.", report.unreadable[0].why,
                    more != 0 ? fmt::format(", and {} more", more) : "")));
  }
  const std::string text = fmt::format("{}", fmt::join(parts, "\n"));
  return view.screen.has_colour ? with_labels_painted(text) : text;
}

}  // namespace whyoom::report
