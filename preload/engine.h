// Reads what vLLM or SGLang prints of its memory. Its refusal to start involves no CUDA call.
#pragma once

#include <string_view>

#include "journal/engine.h"

namespace whyoom::engine {

// For each write to standard output or error. Only figures are kept, and never the text.
void hear(std::string_view text);

// So far, including what a parent said before it forked.
const journal::Engine& said();

}  // namespace whyoom::engine
