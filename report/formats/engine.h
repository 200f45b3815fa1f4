// A serving engine's account of the card, in text and JSON.
#pragma once

#include <nlohmann/json.hpp>

#include "report/model/engine.h"

namespace whyoom::report {

// `weights 2.06 GiB`, `+ KV cache 20.3 GiB (...)`, and so on. Empty if there is no engine.
std::vector<std::string> engine_parts(const Engine& engine, const Moment& moment);
// The rows ENGINE, SHARED and ASLEEP, where they apply.
std::string engine_text(const Engine& engine, const Moment& moment);
// Null if there is no engine.
nlohmann::ordered_json engine_json(const Engine& engine, const Moment& moment);

}  // namespace whyoom::report
