#include "report/formats/json.h"

#include "report/explain/explanation.h"
#include "report/explain/names.h"
#include "report/formats/engine.h"
#include "report/model/names.h"

namespace whyoom::report::explain {
namespace {

using Json = nlohmann::ordered_json;

Json failure_json(const Event& event) {
  const Request request = request_of(event);
  const Origin& origin = request.origin;
  Json stack = Json::array();
  for (const StackFrame& frame : *origin.stack) {
    stack.push_back({{"function", or_null(frame.function)},
                     {"file", or_null(frame.file)},
                     {"line", or_null(frame.line)}});
  }
  Json ranks = Json::array();
  for (const FailedRank& failed : event.ranks) ranks.push_back(failed.rank);
  return {{"bytes", or_null(request.bytes)},
          {"approximate", request.is_approximate},
          {"device", event.kind == Kind::kOnHost ? Json("host") : or_null(event.gpu)},
          {"ranks", std::move(ranks)},
          {"node", or_null(request.node)},
          {"shape", or_null(origin.shape)},
          {"dtype", or_null(origin.dtype)},
          {"model", or_null(origin.model)},
          {"layer", or_null(origin.layer)},
          {"op", or_null(origin.op)},
          {"library", or_null(origin.library)},
          {"phase", or_null(name_of(request.phase))},
          {"stack", std::move(stack)}};
}

Json cause_json(const LikelyCause& cause) {
  return {{"id", name_of(cause.id)},
          {"bytes", or_null(cause.at_most)},
          {"bound", cause.at_most ? Json("at-most") : Json(nullptr)},
          {"advice", cause.advice},
          {"evidence", cause.evidence}};
}

}  // namespace

std::string render_json(const Explanation& explanation) {
  // The ledger's mark stands beside it, so that every field in it is a size.
  Json out{{"schema", 1},
           {"verdict", name_of(explanation.verdict)},
           {"error", explanation.decisive && !explanation.decisive->quote.empty()
                         ? Json(explanation.decisive->quote)
                         : Json(nullptr)},
           {"failures", Json::array()},
           {"more_failures", explanation.findings.has_unlisted_failures},
           {"ledger", ledger_json(explanation.card.ledger)},
           {"ledger_approximate", explanation.card.is_approximate},
           {"engine", engine_json(explanation.findings.engine, {})},
           {"causes", Json::array()},
           {"unknown", explanation.unknown}};
  for (const Event& failure : explanation.failures) {
    const bool is_past = out["failures"].size() < explanation.recovered;
    out["failures"].emplace_back(failure_json(failure))["recovered"] = is_past;
  }
  for (const LikelyCause& cause : explanation.causes) out["causes"].push_back(cause_json(cause));
  return out.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace whyoom::report::explain
