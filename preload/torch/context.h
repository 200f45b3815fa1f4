// Reads from a thread's Python stack and scopes what the job is doing at this instant.
#pragma once

#include "preload/torch/autograd.h"
#include "preload/torch/compiled_layers.h"
#include "preload/torch/modules.h"

namespace whyoom {
struct ThreadState;
}

namespace whyoom::torch {

struct Context {
  Site site;
  const python::Object* unnamed_module = nullptr;  // the layer, if no census has met it yet
  GeneratedLine unnamed_line;                      // if its layer is not known yet
  journal::Role role = journal::Role::kOther;
  journal::Phase phase = journal::Phase::kNone;
  const NodeScope* node = nullptr;  // if that, and not a recomputed forward, is what allocates
  python::Frame node_function;      // the outermost Python frame that the node runs
  bool is_recorded = false;         // by autograd
  bool compiling = false;
  bool in_compiled_code = false;  // so the layer may be only one that contains the true one
  uint64_t position = 0;          // finer than the stack: it tells apart the calls on one line
  uint64_t call_site = 0;         // the same, whatever the callers are

  bool lacks_name() const { return unnamed_module != nullptr || unnamed_line.file != 0; }
};

// Fills in a new context. Returning one would cost a copy that waits for each of its stores.
void locate(Recorder& recorder, ThreadState& thread, Modules& modules, CompiledLayers& compiled,
            Context& context);

}  // namespace whyoom::torch
