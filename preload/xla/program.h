// Puts a compiled program, and the values in its buffer, into the journal.
#pragma once

#include <functional>

#include "preload/recorder.h"
#include "preload/xla/peak.h"

namespace whyoom::xla {

// A smaller buffer gets its program's name, but is not worth breaking down.
constexpr uint64_t kSmallestOpened = 64 << 10;

// Gives a value's stack, layer, operator and role. It is called without the journal's lock.
using Describe = std::function<journal::Tag(const Value&)>;

journal::Id intern_program(Recorder& recorder, std::string_view name, uint64_t temporary_bytes,
                           const std::vector<Value>& values, const Describe& describe);

}  // namespace whyoom::xla
