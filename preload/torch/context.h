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
  Context();  // not inline, or it would be cleared by an instruction that is slow to start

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

  bool lacks_name() const { return unnamed_module != nullptr || unnamed_line.file != 0; }
};

// Most of backward: the node runs no Python, so all that is known comes from its forward.
inline bool locate_in_node(python::Frame innermost, Context& context) {
  const NodeScope* node = find_scope<NodeScope>();
  if (node == nullptr || innermost != node->boundary || node->forward.stack == 0) return false;
  context.site = node->forward;
  context.role = journal::Role::kGradient;
  context.phase = journal::Phase::kBackward;
  context.node = node;
  return true;
}

// Fills in a new context. Returning one would cost a copy that waits for each of its stores.
void locate(Recorder& recorder, ThreadState& thread, Modules& modules, CompiledLayers& compiled,
            python::Frame innermost, Context& context);

}  // namespace whyoom::torch
