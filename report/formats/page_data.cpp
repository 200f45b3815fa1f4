#include "report/formats/page_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "report/diagnose/verdict.h"
#include "report/formats/holders.h"
#include "report/formats/json.h"
#include "report/formats/phrases.h"
#include "report/formats/source_lines.h"
#include "report/model/names.h"
#include "report/model/ranking.h"
#include "report/model/segments.h"
#include "report/model/timeline.h"
#include "report/model/user_line.h"

namespace whyoom::report {
namespace {

using Json = nlohmann::ordered_json;

// Processes are shown in detail until either is reached. The rest have a row among the ranks.
constexpr size_t kMostInDetail = 16;
constexpr size_t kMostGroups = 200'000;
constexpr size_t kHolders = 5;

Json shown_text(const Text& text) { return text ? Json(printable(*text)) : Json(nullptr); }

std::string dump(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

// A list in which each item is once, and is referred to by its place.
class Interned {
 public:
  template <typename Make>
  size_t place_of(std::string key, Make make) {
    const auto [known, is_new] = places_.try_emplace(std::move(key), items_.size());
    if (is_new) items_.push_back(make());
    return known->second;
  }
  size_t place_of(const Json& item) {
    return place_of(dump(item), [&] { return item; });
  }
  Json take() { return std::move(items_); }

 private:
  std::unordered_map<std::string, size_t> places_;
  Json items_ = Json::array();
};

Json sample_json(const journal::Sample& sample, uint64_t started) {
  constexpr uint64_t kMillisecond = 1'000'000;
  return {sample.allocations,
          (sample.unix_nanoseconds - std::min(started, sample.unix_nanoseconds)) / kMillisecond,
          sample.step,
          sample.pool_unused,
          sample.outside_pool,
          sample.tensors};
}

Json causes_json(const std::vector<Cause>& causes) {
  Json out = Json::array();
  for (const Cause& cause : causes) {
    Json advice = Json::array();
    for (const Advice& one : cause.advice) advice.push_back(printable(advice_text(one)));
    out.push_back({{"finding", printable(cause.finding)},
                   {"keptBy", printable(cause.kept_by)},
                   {"advice", advice},
                   {"useless", printable(cause.useless)}});
  }
  return out;
}

Json holdings_json(const Oom* oom) {
  Json out = Json::array();
  if (oom == nullptr || !oom->holdings) return out;
  for (const Holding& one : *oom->holdings) {
    out.push_back({{"path", printable(one.path)},
                   {"type", printable(one.type)},
                   {"bytes", one.bytes},
                   {"count", one.count},
                   {"through", name_of(one.through)},
                   {"place", one.kept_at ? printable(place_of(&*one.kept_at)) : ""}});
  }
  return out;
}

Json card_json(const Moment& moment) {
  return {{"ledger", ledger_json(moment.ledger)},
          {"roles", sample_of(moment).tensors},
          {"remainder", unexplained_name(moment)}};
}

// Each block as its kind, its size, and then runs of a role (-1: a hole), bytes and a count.
Json segments_json(const Moment& moment) {
  constexpr int64_t kFinest = 256;  // parts of a block; smaller tensors of one role are joined
  constexpr int64_t kHole = -1;
  Json out = Json::array();
  for (const Segment& segment : segments_of(moment)) {
    if (segment.kind == Segment::Kind::kOutside) continue;
    std::vector<std::array<int64_t, 3>> runs;
    uint64_t at = segment.address;
    const auto idle_until = [&](uint64_t address) {
      if (address > at) runs.push_back({kHole, static_cast<int64_t>(address - at), 0});
    };
    for (const Piece& piece : segment.pieces) {
      idle_until(piece.address);
      const auto role = static_cast<int64_t>(moment.allocations[piece.group].role);
      if (runs.empty() || runs.back()[0] != role ||
          runs.back()[1] + piece.bytes > segment.bytes / kFinest)
        runs.push_back({role, 0, 0});
      runs.back()[1] += piece.bytes;
      ++runs.back()[2];
      at = piece.address + piece.bytes;
    }
    idle_until(segment.address + segment.bytes);
    out.push_back({static_cast<int>(segment.kind), segment.bytes, runs});
  }
  return out;
}

// What all processes share.
struct Tables {
  Interned frames;
  Interned stacks;
  Interned sites;  // all of an origin but its shape, and a role
  Interned shapes;
  size_t groups = 0;
};

class ProcessData {
 public:
  ProcessData(const Process& process, Tables& tables)
      : process_(process), tables_(tables), sources_(process) {}

  Json moments(const View& view) {
    const std::optional<Shown> first = main_moment(process_, view);
    Json out = Json::array();
    const auto add = [&](const Shown& shown) {
      out.push_back(moment(shown));
      out.back()["isFirst"] = first && first->moment == shown.moment;
    };
    for (const Oom& oom : process_.ooms) add({Shown::Kind::kOom, &oom.moment, &oom});
    if (process_.fault) add({Shown::Kind::kFault, &process_.fault->moment});
    for (const Moment& peak : process_.peaks) add({Shown::Kind::kPeak, &peak});
    for (const Moment& last : process_.last) add({Shown::Kind::kEnd, &last});
    return out;
  }

 private:
  size_t stack(const Stack& frames) {
    if (const auto known = stacks_.find(&frames); known != stacks_.end()) return known->second;
    const StackFrame* main = user_frame(frames);
    Json places = Json::array();
    for (const StackFrame& frame : frames) {
      const bool is_own = is_users_own(frame);
      places.push_back(tables_.frames.place_of(
          Json{{"name", printable(frame.function.value_or("?"))},
               {"file", shown_text(frame.file ? frame.file : frame.binary)},
               {"place", printable(place_of(&frame))},
               {"isOwn", is_own},
               {"isInner", is_frameworks(frame) || (!frame.is_python && !is_own)},
               {"source",
                shown_text(is_own || (frame.is_python && !is_frameworks(frame)) ? sources_.at(frame)
                                                                                : std::nullopt)}}));
    }
    return stacks_[&frames] = tables_.stacks.place_of(
               Json{{"frames", places}, {"main", main != nullptr ? main - frames.data() : -1}});
  }

  size_t site(const Allocation& group) {
    const Origin& origin = group.origin;
    const size_t frames = stack(*origin.stack);
    const Text op = origin.program ? "XLA's other " + program_text(*origin.program) : origin.op;
    std::string key = fmt::format("{} {} {}", frames, name_of(group.role), kind_of(group));
    for (const Text* text : {&origin.model, &origin.layer, &op, &origin.dtype, &origin.library})
      key += *text ? fmt::format(" {}:{}", (*text)->size(), **text) : " -";
    return tables_.sites.place_of(std::move(key), [&] {
      return Json{{"model", shown_text(origin.model)},
                  {"layer", shown_text(origin.layer)},
                  {"op", shown_text(op)},
                  {"dtype", shown_text(origin.dtype)},
                  {"library", shown_text(origin.library)},
                  {"role", name_of(group.role)},
                  {"kind", kind_of(group)},
                  {"stack", frames}};
    });
  }

  // In columns, which pack far better than rows.
  Json groups(const std::vector<Allocation>& allocations) {
    std::vector<int64_t> bytes, counts;
    std::vector<size_t> sites, shapes;
    for (const Allocation& group : allocations) {
      const std::string shape = group.origin.shape ? shape_text(*group.origin.shape) : "";
      bytes.push_back(group.bytes);
      counts.push_back(group.count);
      sites.push_back(site(group));
      shapes.push_back(tables_.shapes.place_of(shape, [&] { return Json(shape); }));
    }
    tables_.groups += allocations.size();
    return {{"bytes", bytes}, {"counts", counts}, {"sites", sites}, {"shapes", shapes}};
  }

  Json holders(const std::vector<Allocation>& allocations, bool with_model) {
    Json out = Json::array();
    for (const Holder& holder :
         holders_of(allocations, best_grouping(allocations), kHolders, with_model)) {
      out.push_back({{"bytes", holder.bytes},
                     {"name", printable(holder.name)},
                     {"role", holder.role_text()},
                     {"largest", printable(holder.largest)},
                     {"place", printable(holder.via.empty() ? holder.place
                                                            : holder.via + ">" + holder.place)},
                     {"stack", holder.stack ? Json(stack(*holder.stack)) : Json(nullptr)}});
    }
    return out;
  }

  Json request(const Oom& oom, bool with_model) {
    const auto text_of = [&](const Request& one) {
      return printable(fmt::format("{}", fmt::join(request_parts(one, oom.moment), " · ")));
    };
    const Origin& origin = oom.request.origin;
    Json others = Json::array();
    for (const OtherRequest& other : oom.others) others.push_back(text_of(other.request));
    return {
        {"bytes", or_null(oom.request.bytes)},
        {"text", text_of(oom.request)},
        {"others", others},
        {"stack", stack(*origin.stack)},
        {"aftermath", aftermath_text(process_, oom)},
        {"stepNeed", step_need_text(process_, oom)},
        {"isRecovered", oom.outcome == Outcome::kRecovered},
        {"at", sample_of(process_, oom).allocations},
        {"needed", origin.program ? holders(origin.program->values, with_model) : Json::array()}};
  }

  std::string headline(const Shown& shown) const {
    const Moment& moment = *shown.moment;
    if (shown.oom != nullptr) return oom_text(process_, *shown.oom);
    if (shown.name() == "fault") return device_in_full(moment) + " had a fault" + when_text(moment);
    if (shown.name() == "end" && process_.host_kill)
      return "host memory, not the GPU, ran out" + when_text(moment);
    return fmt::format("{} held {} {}{}", device_in_full(moment), size_text(moment.live_bytes()),
                       shown.is_peak() ? "at its peak" : "where the recording ends,",
                       when_text(moment));
  }

  Json notes(const Moment& moment) const {
    Json out = Json::array();
    for (const auto& [pid, name, bytes, rank] : moment.neighbours) {
      out.push_back(printable(fmt::format(
          "Also on this card: pid {}{}{}{}.", pid, name ? " " + *name : "",
          rank ? fmt::format(" (rank {})", *rank) : "", bytes ? ", " + size_text(*bytes) : "")));
    }
    const std::pair<const char*, const OffCard&> kinds[] = {
        {"managed", moment.managed}, {"imported", moment.imported}, {"pinned host", moment.pinned}};
    for (const auto& [name, off_card] : kinds) {
      if (off_card.bytes >= 1 << 20)
        out.push_back(
            fmt::format("Not in this sum: {} of {} memory.", size_text(off_card.bytes), name));
    }
    return out;
  }

  Json moment(const Shown& shown) {
    const Moment& at = *shown.moment;
    const bool with_model = has_several_models(
        at, shown.oom != nullptr ? shown.oom->request.origin.model : std::nullopt);
    const std::vector<Allocation> held = with_buffers_opened(held_at(at));
    return {{"name", shown.name()},
            {"device", device_text(at)},
            {"step", or_null(at.step)},
            {"headline", printable(headline(shown))},
            {"causes", causes_json(at.causes)},
            {"no_cause", no_cause_text(at)},
            {"request", shown.oom != nullptr ? request(*shown.oom, with_model) : Json(nullptr)},
            {"fault", shown.name() == "fault" && process_.fault
                          ? Json(fault_text(process_, *process_.fault))
                          : Json(nullptr)},
            {"card", card_json(at)},
            {"notes", notes(at)},
            {"coverage", printable(coverage_text(at.coverage, process_.simulated))},
            {"hasModels", with_model},
            {"holders", holders(held, with_model)},
            {"keptBy", holdings_json(shown.oom)},
            {"groups", groups(held)},
            {"segments", segments_json(at)}};
  }

  const Process& process_;
  Tables& tables_;
  SourceLines sources_;
  std::unordered_map<const Stack*, size_t> stacks_;
};

Json timelines_json(const Process& process) {
  Json out = Json::object();
  for (const Moment& peak : process.peaks) {
    Json& samples = out[device_text(peak)] = Json::array();
    for (const journal::Sample& sample : timeline_of(process, peak.gpu))
      samples.push_back(sample_json(sample, process.times.started));
  }
  return out;
}

// A process beside its peers: at its failure, or else at its peak.
Json row_json(const Process& process) {
  const Oom* oom = telling_oom(process);
  const std::optional<Shown> shown =
      main_moment(process, {.at = oom != nullptr ? At::kOom : At::kPeak});
  Json out{{"name", process_text(process)},
           {"rank", or_null(process.rank)},
           {"host", printable(process.host)},
           {"hasFailed", oom != nullptr || process.host_kill || process.open_fault() != nullptr},
           {"fate", process.host_kill ? "ran out of host memory"
                    : oom != nullptr  ? "ran out of memory" + when_text(oom->moment)
                                      : ending_text(process)},
           {"card", nullptr},
           {"trend", Json::array()}};
  if (!shown) return out;
  out["card"] = card_json(*shown->moment);
  for (const journal::Sample& sample : thinned(timeline_of(process, shown->moment->gpu)))
    out["trend"].push_back({sample.allocations, sample.live()});
  return out;
}

Json detail_json(const Process& process, const View& view, Tables& tables) {
  return {{"command", printable(command_text(process))},
          {"ending", ending_text(process)},
          {"simulated", process.simulated},
          {"copyAge", or_null(process.copy_age)},
          {"headroom", process.succeeded && process.ooms.empty() ? peak_text({process}) : ""},
          {"oomCount", process.oom_count},
          {"timelines", timelines_json(process)},
          {"moments", ProcessData(process, tables).moments(view)}};
}

Json run_json(const Report& report, const Run& run) {
  Json facts = Json::array();
  if (!run.tied.empty())
    facts.push_back("The clocks cannot tell it from rank " + ranks_text(run.tied) + ".");
  for (const Difference& difference : run.differences) facts.push_back(printable(difference.text));
  for (const RankGroup& group : run.groups)
    facts.push_back(printable(fmt::format("{} {}: {}.", group.ranks.size() == 1 ? "Rank" : "Ranks",
                                          ranks_text(group.ranks), group.text)));
  return {{"title", printable(run_title(report, run))}, {"facts", facts}, {"members", run.members}};
}

}  // namespace

std::string page_data(const Report& report, const View& view) {
  const size_t speaker = speaker_of(report, view).value_or(0);
  Json out{{"verdict", name_of(report.verdict)},
           {"speaker", speaker},
           {"roles", Json::array()},
           {"runs", Json::array()}};
  for (size_t role = 0; role < journal::kRoles; ++role)
    out["roles"].push_back(name_of(static_cast<journal::Role>(role)));
  for (const Run& run : report.runs) out["runs"].push_back(run_json(report, run));

  Tables tables;
  Json processes = Json::array();
  for (const Process& process : report.processes) processes.push_back(row_json(process));
  processes[speaker]["detail"] = detail_json(*in_full(report.processes.at(speaker)), view, tables);
  for (size_t i = 0; i < std::min(processes.size(), kMostInDetail) && tables.groups < kMostGroups;
       ++i) {
    if (i != speaker)
      processes[i]["detail"] = detail_json(*in_full(report.processes[i]), view, tables);
  }
  out["processes"] = std::move(processes);
  out["frames"] = tables.frames.take();
  out["stacks"] = tables.stacks.take();
  out["sites"] = tables.sites.take();
  out["shapes"] = tables.shapes.take();
  return dump(out);
}

}  // namespace whyoom::report
