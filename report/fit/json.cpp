#include "report/formats/json.h"

#include "report/fit/answer.h"
#include "report/formats/engine.h"

namespace whyoom::report::fit {
namespace {

using Json = nlohmann::ordered_json;

// In the order of Stop.
constexpr std::string_view kStops[] = {"ended",     "asked",    "repeats",
                                       "unsettled", "no-steps", "ready"};
constexpr std::string_view kSuitabilities[] = {"fits", "tight", "too-small"};

Json fills_in_step(const Answer& answer, int64_t card) {
  return answer.growth ? Json(answer.growth->fills_in_step(card)) : Json();
}

}  // namespace

std::string answer_json(const Answer& answer) {
  Json json = {{"schema", 1},
               {"needs", answer.needs},
               {"recommended", answer.recommended},
               {"peak", moment_json(answer.peak)},
               {"assumptions", answer.assumptions},
               {"unsure", Json::array()},
               {"steps", answer.steps},
               {"stopped", kStops[static_cast<size_t>(answer.stop)]},
               {"not_run", answer.not_run.empty() ? Json() : Json(answer.not_run)},
               {"cache", nullptr},
               {"engine", engine_json(answer.engine, {})},
               {"runs", answer.runs},
               {"devices", answer.gpu_count},
               {"rank", or_null(answer.rank)},
               {"growth", answer.growth ? Json(answer.growth->per_step) : Json()},
               {"kept_by", answer.kept_by ? holding_json(*answer.kept_by) : Json()},
               {"gpus", Json::array()},
               {"gpu", nullptr},
               {"search", nullptr}};
  for (const auto& [id, text] : answer.doubts) {
    json["unsure"].push_back({{"id", id}, {"text", text}});
    json["assumptions"].push_back("The estimate is unsure. " + text);
  }
  for (const Gpu& gpu : known_gpus()) {
    json["gpus"].push_back(
        {{"name", gpu.name},
         {"verdict", kSuitabilities[static_cast<size_t>(answer.verdict_on(gpu))]},
         {"fills_in_step", fills_in_step(answer, answer.room_on(gpu))}});
  }
  if (const auto& cache = answer.cache)
    json["cache"] = {
        {"bytes", cache->bytes}, {"sequences", cache->sequences}, {"tokens", cache->tokens}};
  if (const auto& target = answer.target) {
    json["gpu"] = {{"name", target->gpu.name.empty() ? Json() : Json(target->gpu.name)},
                   {"card", target->gpu.bytes},
                   {"fits", answer.fits_target()},
                   {"fills_in_step", target->filled_in_step
                                         ? Json(*target->filled_in_step)
                                         : fills_in_step(answer, answer.room_on(target->gpu))}};
  }
  if (const auto& search = answer.search) {
    json["search"] = {{"low", search->range.low},
                      {"high", search->range.high},
                      {"largest", or_null(search->largest)},
                      {"with_margin", or_null(search->with_margin)}};
  }
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace whyoom::report::fit
