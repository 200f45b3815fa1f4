// The values that a program's temporaries are where they hold the most: as XLA laid them out, where
// that is known, or else by following the program's schedule.
#pragma once

#include "preload/xla/assignment.h"
#include "preload/xla/module.h"

namespace whyoom::xla {

struct Value {
  Shape shape;
  Source source;  // its own, or that of what the compiler made it from
  std::string_view opcode;
  bool is_made_by_compiler = false;
  bool is_scratch = false;  // of a call to a library
};

// Largest first. Together they fit in the buffer: XLA may also keep a temporary in an output's
// memory, or make one in the place of another.
std::vector<Value> values_at_peak(const Module& module, const Temporaries& temporaries);

}  // namespace whyoom::xla
