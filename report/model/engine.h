// The card in a serving engine's terms.
#pragma once

#include "report/model/model.h"

namespace whyoom::report {

using journal::Engine;

std::string_view name_of(Engine::Name name);
// Which engine's code this passed through.
Engine::Name engine_of(const Origin& origin);
// By the function that made it.
bool is_cache(const Origin& origin);
// An engine may refuse before anything has named its weights.
bool is_engines_weight(const Origin& origin);

// Each is as the engine said it, or else as it was seen at that moment, or unknown.
struct EngineAccount {
  Bytes weights;
  Bytes cache;
  std::optional<int64_t> tokens;
  std::optional<int64_t> length;     // the most in a sequence
  std::optional<int64_t> sequences;  // of that length
  Bytes activations;
  Bytes graphs;
  Bytes outside;  // PyTorch
};
EngineAccount account_of(const Engine& engine, const Moment& moment);

// What the engine's code allocated, where a trainer in the same process holds the rest.
Bytes engines_share(const Moment& moment);

}  // namespace whyoom::report
