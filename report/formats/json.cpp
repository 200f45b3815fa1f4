#include "report/formats/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "report/diagnose/verdict.h"
#include "report/formats/engine.h"
#include "report/formats/formats.h"
#include "report/formats/phrases.h"
#include "report/model/step_need.h"

namespace whyoom::report {
namespace {

using Json = nlohmann::ordered_json;

// In the order of Outcome and Ending.
constexpr std::string_view kOutcomes[] = {"fatal", "recovered", "pending"};
constexpr std::string_view kEndings[] = {"exited", "signal", "vanished", "running"};

template <typename Item, typename Convert>
Json list_of(const std::vector<Item>& items, Convert convert) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(convert(item));
  return list;
}

std::string in_quotes(const Text& text);

// A binary value stands for text that is JSON already.
void append(std::string& out, const Json& json) {
  if (json.is_binary()) {
    out.append(reinterpret_cast<const char*>(json.get_binary().data()), json.get_binary().size());
  } else if (json.is_number_integer() && !json.is_number_unsigned()) {
    out += std::to_string(json.get<int64_t>());
  } else if (!json.is_structured() || json.empty()) {
    out += json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  } else {
    char before = json.is_object() ? '{' : '[';
    for (auto item = json.begin(); item != json.end(); ++item, before = ',') {
      out += before;
      if (json.is_object()) out += in_quotes(item.key()) + ":";
      append(out, *item);
    }
    out += json.is_object() ? '}' : ']';
  }
}

std::string text_of(const Json& json) {
  std::string out;
  append(out, json);
  return out;
}

std::string in_quotes(const Text& text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  return text && std::ranges::all_of(*text, is_plain) ? '"' + *text + '"'
         : text                                       ? text_of(*text)
                                                      : "null";
}

Json frame_json(const StackFrame& frame) {
  Json out{{"function", or_null(frame.function)},
           {"file", or_null(frame.file)},
           {"line", or_null(frame.line)}};
  if (!frame.is_python) out["binary"] = or_null(frame.binary);
  return out;
}

Json program_json(const Program& program);

// These are nearly all of a report, and share a few stacks, so they are written with no tree.
Json groups_json(const std::vector<Allocation>& groups) {
  std::unordered_map<const Stack*, std::string> stacks;
  std::string out = "[";
  for (const Allocation& group : groups) {
    const Origin& origin = group.origin;
    std::string& stack = stacks[origin.stack.get()];
    if (stack.empty()) stack = text_of(list_of(*origin.stack, frame_json));
    out += fmt::format(
        R"({}{{"bytes":{},"count":{},"kind":"{}","shape":{},"dtype":{},"model":{},"layer":{},)"
        R"("op":{},"library":{},"role":"{}","stack":)",
        out.size() > 1 ? "," : "", group.bytes, group.count, kind_of(group),
        origin.shape ? fmt::format("[{}]", fmt::join(*origin.shape, ",")) : "null",
        in_quotes(origin.dtype), in_quotes(origin.model), in_quotes(origin.layer),
        in_quotes(origin.op), in_quotes(origin.library), name_of(group.role));
    out += stack;
    if (origin.program) out += R"(,"program":)" + text_of(program_json(*origin.program));
    out += '}';
  }
  out += ']';
  const auto* bytes = reinterpret_cast<const uint8_t*>(out.data());
  return Json::binary(std::vector(bytes, bytes + out.size()));
}

Json program_json(const Program& program) {
  return {{"name", or_null(program.name)}, {"values", groups_json(program.values)}};
}

Json request_json(const Request& request) {
  const Origin& origin = request.origin;
  Json out{{"bytes", or_null(request.bytes)},
           {"approximate", request.is_approximate},
           {"node", or_null(request.node)},
           {"call", or_null(request.call)},
           {"shape", or_null(origin.shape)},
           {"dtype", or_null(origin.dtype)},
           {"model", or_null(origin.model)},
           {"layer", or_null(origin.layer)},
           {"op", or_null(origin.op)},
           {"library", or_null(origin.library)},
           {"phase", or_null(name_of(request.phase))},
           {"stack", list_of(*origin.stack, frame_json)}};
  if (origin.program) out["program"] = program_json(*origin.program);
  return out;
}

Json device_json(const std::optional<int>& gpu) { return gpu ? Json(*gpu) : Json("host"); }

Json other_json(const OtherRequest& other) {
  Json out = request_json(other.request);
  out["device"] = device_json(other.gpu);
  return out;
}

Json pool_json(const Pool& pool) {
  return {{"framework", name_of(pool.framework)},
          {"name", or_null(pool.name)},
          {"reserved", or_null(pool.reserved)},
          {"used", or_null(pool.used)},
          {"limit", or_null(pool.limit)}};
}

Json layer_json(const LayerBytes& layer) {
  return {{"model", or_null(layer.model)}, {"name", layer.name}, {"bytes", layer.bytes}};
}

Json neighbour_json(const Neighbour& neighbour) {
  return {{"pid", neighbour.pid},
          {"name", or_null(neighbour.name)},
          {"bytes", or_null(neighbour.bytes)},
          {"rank", or_null(neighbour.rank)}};
}

Json off_card_json(const OffCard& off_card) {
  return {{"bytes", off_card.bytes}, {"allocations", groups_json(off_card.allocations)}};
}

Json advice_json(const Advice& advice) {
  return {{"bytes", or_null(advice.saving)},
          {"bound", advice.saving ? or_null(name_of(advice.bound)) : Json(nullptr)},
          {"advice", advice_text(advice)},
          {"enough", or_null(advice.is_enough)},
          {"changes_results", or_null(advice.changes_results)}};
}

Json cause_json(const Cause& cause) {
  Json out{{"id", name_of(cause.id)}, {"finding", cause.finding}};
  out.update(advice_json(cause.advice[0]));
  out["alternatives"] =
      list_of(std::vector(cause.advice.begin() + 1, cause.advice.end()), advice_json);
  out["holder"] = cause.holding ? Json(cause.holding->path) : Json(nullptr);
  out["useless"] = cause.useless.empty() ? Json(nullptr) : Json(cause.useless);
  return out;
}

Json moment_with_raw_groups(const Moment& moment) {
  Json out{{"device", device_json(moment.gpu)},
           {"device_name", or_null(moment.device_name)},
           {"uuid", or_null(moment.uuid)},
           {"step", or_null(moment.step)},
           {"asleep", moment.asleep},
           {"engine_bytes", or_null(engines_share(moment))},
           {"coverage",
            {{"shape", or_null(moment.coverage.shape)},
             {"layer", or_null(moment.coverage.layer)},
             {"missing", moment.coverage.missing}}},
           {"ledger", ledger_json(moment.ledger)},
           {"pools", list_of(moment.pools, pool_json)},
           {"neighbours", list_of(moment.neighbours, neighbour_json)},
           {"managed", off_card_json(moment.managed)},
           {"imported", off_card_json(moment.imported)},
           {"pinned", off_card_json(moment.pinned)},
           {"causes", list_of(moment.causes, cause_json)}};
  out["layers"] = list_of(moment.layers, layer_json);
  out["allocations"] = groups_json(moment.allocations);
  return out;
}

Json oom_json(const Process& process, const Oom& oom) {
  const std::optional<StepNeed> need = step_need(process, oom);
  Json out{{"outcome", kOutcomes[static_cast<size_t>(oom.outcome)]},
           {"request", request_json(oom.request)},
           {"others", list_of(oom.others, other_json)},
           {"step_needs", need ? Json{{"bytes", need->bytes}, {"lower_bound", need->is_lower_bound}}
                               : Json(nullptr)}};
  out["refusal"] = oom.is_refusal;
  out["holders"] = oom.holdings ? list_of(*oom.holdings, holding_json) : Json(nullptr);
  Json moment = moment_with_raw_groups(oom.moment);
  for (auto field = moment.begin(); field != moment.end(); ++field) {
    out[field.key()] = std::move(field.value());
  }
  return out;
}

Json fault_json(const Fault& fault) {
  return {{"code", fault.code},
          {"name", or_null(fault.name)},
          {"call", or_null(fault.call)},
          {"stack", list_of(*fault.stack, frame_json)},
          {"memory_short", or_null(fault.was_memory_short)},
          {"moment", moment_with_raw_groups(fault.moment)}};
}

Json identity_json(const Process& process) {
  if (process.is_snapshot()) return {{"pid", nullptr}, {"rank", nullptr}, {"host", nullptr}};
  return {{"pid", process.pid}, {"rank", or_null(process.rank)}, {"host", process.host}};
}

Json host_json(const HostMemory& host) {
  return {{"limit", host.limit},
          {"limit_source", name_of(host.source)},
          {"used", host.used},
          {"peak", host.peak},
          {"own_peak", host.own_peak != 0 ? Json(host.own_peak) : Json(nullptr)},
          {"kills", or_null(host.kills)}};
}

Json process_json(const Process& process) {
  Json out = identity_json(process);
  out["job"] = or_null(process.job);
  out["command"] = process.is_snapshot() ? Json() : Json(command_text(process));
  out["recording"] = process.recording;
  out["simulated"] = process.is_snapshot() ? Json() : Json(process.simulated);
  out["ended"] =
      process.is_snapshot() ? Json() : Json(kEndings[static_cast<size_t>(process.ended)]);
  out["exit_code"] = or_null(process.exit_code);
  out["signal"] = or_null(process.signal);
  out["time_limit"] = process.is_at_time_limit;
  out["copy_age"] = or_null(process.copy_age);
  out["host_memory"] = process.host_memory ? host_json(*process.host_memory) : Json(nullptr);
  out["oom_count"] = process.oom_count;
  out["ooms"] = list_of(process.ooms, [&](const Oom& oom) { return oom_json(process, oom); });
  out["fault"] = process.fault ? fault_json(*process.fault) : Json(nullptr);
  out["engine"] = engine_json(process.engine, !process.ooms.empty()    ? process.ooms.back().moment
                                              : !process.peaks.empty() ? process.peaks[0]
                                                                       : Moment());
  out["versions"] = Json::object();
  for (const auto& [name, version] : process.versions) out["versions"][name] = version;
  out["peaks"] = list_of(process.peaks, moment_json);
  out["last"] = list_of(process.last, moment_json);
  return out;
}

Json first_json(const Process& process, bool tied) {
  Json out = identity_json(process);
  out["tied"] = tied;
  return out;
}

Json run_json(const Report& report, const Run& run) {
  return {{"job", or_null(run.job)},
          {"restarts", run.restarts},
          {"world_size", or_null(run.world_size)},
          {"first_failure", run.first ? first_json(report.processes[*run.first],
                                                   !run.tied.empty() || run.has_unreadable)
                                      : Json(nullptr)},
          {"tied_ranks", run.tied},
          {"differences", list_of(run.differences,
                                  [](const Difference& difference) {
                                    return Json{{"id", difference.id}, {"text", difference.text}};
                                  })},
          {"groups", list_of(run.groups,
                             [](const RankGroup& group) {
                               return Json{{"fate", name_of(group.fate)},
                                           {"ranks", group.ranks},
                                           {"text", group.text}};
                             })},
          {"processes", run.members}};
}

}  // namespace

Json holding_json(const Holding& holding) {
  const auto frame = [](const std::optional<StackFrame>& one) {
    return one ? frame_json(*one) : Json(nullptr);
  };
  return {{"path", holding.path},
          {"type", holding.type},
          {"bytes", holding.bytes},
          {"count", holding.count},
          {"through", name_of(holding.through)},
          {"root", frame(holding.root)},
          {"kept_at", frame(holding.kept_at)},
          {"shared_with", or_null(holding.shared_with)}};
}

Json ledger_json(const Ledger& ledger) {
  return {{"capacity", or_null(ledger.capacity)},
          {"free", or_null(ledger.free)},
          {"tensors", or_null(ledger.tensors)},
          {"pool_unused", or_null(ledger.pool_unused)},
          {"outside_pool", or_null(ledger.outside_pool)},
          {"context", or_null(ledger.context)},
          {"other_processes", or_null(ledger.other_processes)},
          {"unexplained", or_null(ledger.unexplained)},
          {"limit", or_null(ledger.limit)}};
}

Json moment_json(const Moment& moment) {
  return Json::parse(text_of(moment_with_raw_groups(moment)));
}

void write_json(const Report& report, const View& /*view*/, std::ostream& out) {
  const auto& first = report.first_failure;
  std::string head = text_of(
      {{"schema", 1},
       {"verdict", name_of(report.verdict)},
       {"first_failure",
        first ? first_json(report.processes[first->process], first->tied) : Json(nullptr)},
       {"unreadable", list_of(report.unreadable, [](const Unreadable& file) { return file.path; })},
       {"runs", list_of(report.runs, [&](const Run& run) { return run_json(report, run); })}});
  // One process at a time, as a thousand would not fit in memory together.
  head.pop_back();
  out << head << R"(,"processes":[)";
  for (const Process& process : report.processes) {
    out << (&process == report.processes.data() ? "" : ",")
        << text_of(process_json(*in_full(process)));
  }
  out << "]}\n";
}

}  // namespace whyoom::report
