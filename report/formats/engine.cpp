#include "report/formats/engine.h"

#include <fmt/format.h>

#include "report/base/terminal.h"
#include "report/formats/json.h"
#include "report/model/words.h"

namespace whyoom::report {

std::vector<std::string> engine_parts(const Engine& engine, const Moment& moment) {
  if (engine.name == Engine::Name::kNone) return {};
  const EngineAccount account = account_of(engine, moment);
  std::string tokens = account.tokens ? fmt::format("{} tokens", *account.tokens) : "";
  if (account.sequences) {
    tokens +=
        fmt::format(", {} {} of {}", *account.sequences,
                    account.sequences == 1 ? "sequence" : "sequences", account.length.value_or(0));
  }
  const std::tuple<std::string_view, Bytes, std::string> rows[] = {
      {"weights", account.weights, ""},
      {"KV cache", account.cache, tokens.empty() ? "" : " (" + tokens + ")"},
      {"profiled activations", account.activations, ""},
      {"CUDA graphs", account.graphs, ""},
      {"outside PyTorch", account.outside, ""}};
  std::vector<std::string> parts;
  for (const auto& [name, bytes, detail] : rows) {
    if (!bytes || (*bytes == 0 && name != "KV cache")) continue;
    parts.push_back(fmt::format("{} {} {}{}",
                                parts.empty() ? std::string(name_of(engine.name)) + ":" : "+", name,
                                size_text(*bytes), detail));
  }
  return parts;
}

std::string engine_text(const Engine& engine, const Moment& moment) {
  const std::vector<std::string> parts = engine_parts(engine, moment);
  std::string out = parts.empty() ? "" : paragraph("ENGINE", parts, " ");
  if (const Bytes share = engines_share(moment)) {
    out += paragraph("SHARED", fmt::format("{} holds {}, and the trainer in this process {}.",
                                           name_of(engine.name), size_text(*share),
                                           size_text(moment.live_bytes() - *share)));
  }
  if (moment.asleep > 0)
    out +=
        paragraph("ASLEEP", size_text(moment.asleep) +
                                " is unmapped. PyTorch counts it, but the card does not hold it.");
  return out;
}

nlohmann::ordered_json engine_json(const Engine& engine, const Moment& moment) {
  // In the order of Engine::Refusal.
  constexpr std::string_view kRefusals[] = {"", "lacks-share", "no-cache", "short-cache",
                                            "unbalanced"};
  using Json = nlohmann::ordered_json;
  if (engine.name == Engine::Name::kNone) return nullptr;
  const EngineAccount account = account_of(engine, moment);
  const std::string_view refusal = kRefusals[static_cast<size_t>(engine.refusal)];
  return {{"name", name_of(engine.name)},
          {"refusal", refusal.empty() ? Json() : Json(refusal)},
          {"weights", or_null(account.weights)},
          {"cache", or_null(account.cache)},
          {"tokens", or_null(account.tokens)},
          {"length", or_null(account.length)},
          {"sequences", or_null(account.sequences)},
          {"activations", or_null(account.activations)},
          {"graphs", or_null(account.graphs)},
          {"outside_pytorch", or_null(account.outside)}};
}

}  // namespace whyoom::report
