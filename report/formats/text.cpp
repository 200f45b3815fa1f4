// The report for a terminal or a log: about 25 lines of at most 100 columns for a failure.
#include <fmt/format.h>

#include <cmath>
#include <filesystem>
#include <map>

#include "report/formats/formats.h"
#include "report/formats/phrases.h"
#include "report/loading.h"
#include "report/ranking.h"
#include "report/terminal.h"
#include "report/user_line.h"

namespace whyoom::report {
namespace {

// How much of each part is shown.
struct Room {
  size_t layers = 6;
  size_t lines = 3;
  size_t advice = 3;
};
// A failure gets the first of these with which it fits on a screen.
constexpr Room kRooms[] = {{}, {5, 2, 2}, {4, 2, 2}, {4, 1, 2}, {3, 1, 2}, {3, 1, 1}};
constexpr size_t kScreenLines = 23;  // without the last two
constexpr size_t kOtherRequests = 2;

using Cells = std::vector<std::string>;

std::string share_text(int64_t bytes, const Ledger& ledger) {
  if (!ledger.capacity || *ledger.capacity == 0) return "?";
  const double percent = 100.0 * static_cast<double>(bytes) / static_cast<double>(*ledger.capacity);
  return percent < 0.5 ? "<1%" : fmt::format("{:.0f}%", percent);
}

std::string short_dtype(const std::string& dtype) {
  constexpr std::pair<std::string_view, std::string_view> kPrefixes[] = {
      {"float", "f"}, {"bfloat", "bf"}, {"int", "i"}, {"uint", "u"}, {"complex", "c"}};
  for (const auto& [prefix, letter] : kPrefixes) {
    if (dtype.starts_with(prefix)) return std::string(letter) + dtype.substr(prefix.size());
  }
  return dtype;
}

std::string largest_text(const Row& row) {
  const Origin& origin = row.largest->origin;
  if (origin.program) return "rest of XLA's buffer";
  const std::string_view kind = row.largest->kind;
  const std::string of_kind =
      row.largest->is_tensor() || kind == "plain" ? "" : fmt::format(" {}", kind);
  const std::string one = origin.shape ? shape_text(*origin.shape) +
                                             (origin.dtype ? " " + short_dtype(*origin.dtype) : "")
                                       : size_text(row.largest->largest_bytes) + of_kind;
  if (!origin.shape && row.largest_bytes != row.largest_count * row.largest->largest_bytes) {
    return fmt::format("{} of up to {}", row.largest_count, one);
  }
  return row.largest_count > 1 ? fmt::format("{} x {}", row.largest_count, one) : one;
}

// `name_of` gives a row's third column.
template <typename NameOf>
std::string ranking(Cells titles, const std::vector<Row>& rows, size_t room, const Ledger& ledger,
                    NameOf name_of) {
  std::vector<Cells> cells{std::move(titles)};
  int64_t rest = 0;
  for (const Row& row : rows) {
    if (cells.size() > room) {
      rest += row.bytes;
      continue;
    }
    const StackFrame* frame = user_frame(*row.largest->origin.stack);
    cells.push_back({"  " + size_text(row.bytes), share_text(row.bytes, ledger),
                     name_of(row, frame), std::string(row.role), largest_text(row),
                     place_of(frame)});
  }
  if (rows.size() > room) {
    cells.push_back(
        {size_text(rest), share_text(rest, ledger), fmt::format("{} more", rows.size() - room)});
  }
  return table(std::move(cells));
}

bool any_layer(const std::vector<Allocation>& allocations) {
  return std::any_of(allocations.begin(), allocations.end(), [](const Allocation& allocation) {
    return allocation.origin.layer.has_value();
  });
}

std::string by_layer(const char* title, const std::vector<Allocation>& allocations, size_t room,
                     const Moment& moment, bool with_model) {
  return ranking({title, moment.gpu ? "card" : "limit", "layer", "role", "largest", "made at"},
                 rank_by_layer(allocations, room), room, moment.ledger,
                 [&](const Row& row, const StackFrame* /*frame*/) {
                   return row.layer ? layer_text(row.model, *row.layer, with_model)
                                    : "(" + row.largest->origin.library.value_or("no layer") + ")";
                 });
}

std::string by_line(const char* title, const std::vector<Allocation>& allocations, size_t room,
                    const Moment& moment) {
  return ranking(
      {title, moment.gpu ? "card" : "limit", "made by", "role", "largest", "made at"},
      rank_by_line(allocations), room, moment.ledger, [](const Row& row, const StackFrame* frame) {
        const Text& maker = row.largest->origin.library ? row.largest->origin.library : row.op;
        return (maker ? *maker + " in " : "") +
               (frame != nullptr ? frame->function.value_or("?") : "?");
      });
}

// What a refused buffer of XLA's would have held is the larger part of the story, so it goes first.
std::string rankings(const Moment& moment, const Origin& failed, Room shown) {
  const bool with_model = has_several_models(moment, failed.model);
  const auto best_ranking = [&](const char* title, const std::vector<Allocation>& allocations,
                                size_t room) {
    return any_layer(allocations) ? by_layer(title, allocations, room, moment, with_model)
                                  : by_line(title, allocations, room, moment);
  };
  const std::vector<Allocation> held = with_buffers_opened(
      moment.gpu || !moment.pools.empty() ? moment.allocations : moment.pinned.allocations);
  const bool has_values = failed.program && !failed.program->values.empty();
  const std::string needed =
      has_values ? best_ranking("NEEDED FOR", failed.program->values, shown.layers) : "";
  if (held.empty()) return needed + paragraph("HELD BY", "Nothing that this process allocated.");
  if (has_values) return needed + best_ranking("HELD BY", held, shown.lines);
  if (!any_layer(held)) return by_line("HELD BY", held, shown.layers + shown.lines, moment);
  return by_layer("HELD BY", held, shown.layers, moment, with_model) +
         by_line("BY LINE", held, shown.lines, moment);
}

// PyTorch's pool alone has nothing to add to the ledger.
std::string pools(const std::vector<Pool>& pools) {
  if (pools.empty() || (pools.size() == 1 && !pools[0].limit)) return {};
  Cells parts;
  for (const Pool& pool : pools) {
    parts.push_back(fmt::format("{}'s {}:", pool.framework, pool.name.value_or("pool")));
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

std::string unexplained_name(const Moment& moment) {
  const Ledger& ledger = moment.ledger;
  if (!ledger.free) return "free or unexplained";
  Cells unmeasured;
  if (moment.gpu && !ledger.context) unmeasured.emplace_back("context");
  if (moment.gpu && !ledger.other_processes) unmeasured.emplace_back("other processes");
  return unmeasured.empty() ? "unexplained"
                            : fmt::format("unexplained ({})", fmt::join(unmeasured, ", "));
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
  const std::pair<std::string_view, const Aside&> kinds[] = {{"managed", moment.managed},
                                                             {"imported", moment.imported},
                                                             {"pinned on the host", moment.pinned}};
  Cells parts;
  for (const auto& [name, aside] : kinds) {
    if (aside.bytes < 1 << 20) continue;
    parts.push_back(fmt::format("{} {}, most at {}.", size_text(aside.bytes), name,
                                place_of(user_frame(*aside.allocations[0].origin.stack))));
  }
  return parts.empty() ? "" : paragraph("BESIDES", parts, " ");
}

std::string coverage(const Coverage& seen, bool simulated) {
  // Rounded down: 100% has to mean all.
  std::string text =
      seen.shape && seen.layer
          ? fmt::format("{:.0f}% of tensor bytes have a shape, {:.0f}% a layer or line.",
                        std::floor(*seen.shape * 100), std::floor(*seen.layer * 100))
          : "No live tensors were recorded.";
  if (simulated) text += " The GPU was simulated.";
  for (const std::string& gap : seen.missing) text += " Missing: " + gap + ".";
  return paragraph("COVERAGE", text);
}

std::string device_in_full(const Moment& moment) {
  Cells facts;
  if (moment.device_name) facts.push_back(*moment.device_name);
  if (moment.ledger.capacity)
    facts.push_back((moment.gpu ? "" : "limit ") + size_text(*moment.ledger.capacity));
  return (moment.gpu             ? ""
          : moment.pools.empty() ? "pinned "
                                 : "the pool in ") +
         device_text(moment) + (facts.empty() ? "" : fmt::format(" ({})", fmt::join(facts, ", ")));
}

std::string headline(const std::string& text, const std::string& right) {
  const std::string left = printable("whyoom: " + text);
  const size_t used = width_of(left) + right.size() + 2;
  return used <= kColumns
             ? fmt::format("{}{}  {}\n", left, std::string(kColumns - used, ' '), right)
             : fmt::format("{}\n{:>{}}\n", shortened(left, kColumns), right, kColumns);
}

std::string state(const Process& process, const Moment& moment, const Origin& failed = {},
                  Room room = {}) {
  return rankings(moment, failed, room) + "\n" + card(moment) + pools(moment.pools) +
         besides(moment) + coverage(moment.coverage, process.simulated);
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

std::string diagnosis(const std::vector<Cause>& causes, size_t room) {
  if (causes.empty())
    return paragraph("CAUSE",
                     "None that whyoom knows fits. The tables show what holds the memory.");
  const Cause& first = causes[0];
  std::string out =
      paragraph("CAUSE", fmt::format("{} See docs/causes.md#{}", first.finding, first.id));
  for (size_t i = 0; i < std::min(room, first.advice.size()); ++i)
    out += paragraph(i == 0 ? "TRY" : "", advice_text(first.advice[i]));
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
  return paragraph(
      "HOST RAM",
      fmt::format("Peak {} of the {} that the {} {}, {} of it in this process.",
                  size_text(std::max(host.peak, host.own_peak)), size_text(host.limit), host.source,
                  host.source == "machine" ? "has" : "allows", size_text(host.own_peak)));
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

std::string failure_within(const Process& process, const Oom& oom, Room room) {
  std::string out = headline(
      device_in_full(oom.moment) + " ran out of memory" + when_text(oom.moment, oom.request.phase),
      process_text(process));
  out += "\n" + diagnosis(oom.moment.causes, room.advice) + "\n" +
         paragraph("FAILED", request_parts(oom.request, oom.moment), "  ") + other_failures(oom);
  if (oom.outcome == Outcome::kPending) {
    out += paragraph("", "This report is provisional: the job is still running, and may recover.");
  } else if (oom.allocations_after > 0) {
    out += paragraph("", fmt::format("The job made {} more allocations, finished no step, and {}.",
                                     oom.allocations_after, ending_text(process)));
  } else if (!process.exit_code) {
    out += paragraph("", fmt::format("The job then {}.", ending_text(process)));
  }
  out += "\n" + state(process, oom.moment, oom.request.origin, room) + copy_note(process);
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
  const std::string earlier = recovered_text(process);
  return earlier.empty() ? out : out + paragraph("EARLIER", earlier);
}

std::string failure(const Process& process, const Oom& oom) {
  std::string out;
  for (const Room room : kRooms) {
    out = failure_within(process, oom, room);
    if (static_cast<size_t>(std::ranges::count(out, '\n')) <= kScreenLines) break;
  }
  return out;
}

// With no failure to explain: the peak, or the last state of a job that was cut short.
std::string outcome(const Process& process, bool with_state) {
  std::string out =
      headline(fmt::format("the job {}", ending_text(process)), process_text(process));
  const std::string earlier = recovered_text(process);
  if (!earlier.empty()) out += paragraph("EARLIER", earlier);
  if (!with_state) return out;
  out += copy_note(process) + host_line(process);
  if (process.ended == Ending::kExited && !process.peaks.empty())
    out += paragraph("HEADROOM", peak_text({process}) + ".");
  const bool at_peak = process.ended == Ending::kExited;
  for (const Moment& moment : at_peak ? process.peaks : process.last) {
    out += "\n" +
           paragraph(
               at_peak ? "PEAK" : "LAST STATE",
               fmt::format("{} live {} {}{}.", size_text(moment.live_bytes()),
                           moment.gpu ? "on" : "in", device_in_full(moment), when_text(moment))) +
           (moment.causes.empty() ? "" : diagnosis(moment.causes, 1)) + "\n" +
           state(process, moment);
  }
  return out;
}

// Relative where that is shorter, as it is when the recording lies in the working directory.
std::string command_for(const Process& process) {
  std::error_code ignored;
  const std::string relative = std::filesystem::proximate(process.recording, ignored);
  const bool is_below = !relative.empty() && !relative.starts_with("..") && relative[0] != '-';
  return printable(fmt::format("whyoom report {} --format json",
                               shell_quoted(is_below ? relative : process.recording)));
}

std::string process_report(const Process& process, bool with_state) {
  const std::string more = "\nFull report: " + command_for(process) + "\n";
  if (process.host_kill) return host_failure(process, *process.host_kill) + more;
  if (const Oom* oom = process.open_oom()) return failure(process, *oom) + more;
  if (const Fault* fault = process.open_fault()) {
    return headline(device_in_full(fault->moment) + " had a fault" + when_text(fault->moment),
                    process_text(process)) +
           "\n" + fault_text(process, *fault) + more;
  }
  return outcome(process, with_state);
}

// The first to fail, or else the fullest.
size_t speaker_of(const Report& report, const Run& run) {
  return run.first.value_or(std::ranges::max(run.members, {}, [&](size_t i) {
    int64_t most = 0;
    for (const Moment& peak : report.processes[i].peaks) most = std::max(most, peak.live_bytes());
    return most;
  }));
}

}  // namespace

std::string render_text(const Report& report) {
  std::vector<std::string> parts;
  std::vector<bool> is_told(report.processes.size());
  for (const Run& run : report.runs) {
    for (const size_t member : run.members) is_told[member] = true;
    parts.push_back(run_text(report, run));
    parts.push_back(process_report(*in_full(report.processes[speaker_of(report, run)]), true));
  }
  for (size_t i = 0; i < report.processes.size(); ++i) {
    if (!is_told[i])
      parts.push_back(process_report(*in_full(report.processes[i]), !report.first_failure));
  }
  return fmt::format("{}", fmt::join(parts, "\n"));
}

}  // namespace whyoom::report
