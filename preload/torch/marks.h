// The Python functions whose presence on the stack tells what PyTorch is doing.
#pragma once

#include "preload/python/stack.h"

namespace whyoom::torch {

enum : python::Mark {
  kUnmarked,
  kModuleCall,     // `self` is a module that is being called
  kModuleMove,     // `self` is a module whose tensors are being moved or converted
  kForward,        // `self` may be a module whose forward was called directly
  kOptimizerStep,  // the wrapper that PyTorch puts around every optimizer's step
  kClosure,        // a training step that an optimizer calls back
  kCheckpoint,
  kCommunication,
  kSharding,
  kCompiledCode,   // runs generated code
  kGeneratedCode,  // which calls no layers
  kCompiler,       // which catches its own OOMs
};

python::Mark mark_of(std::string_view file, std::string_view function);

// Whether a frame is marked so, for callers that do not capture a stack.
bool is_module_call(python::Frame frame);
bool is_optimizer_step(python::Frame frame);
bool is_generated_code(python::Frame frame);

// The code of every module's call. Null until one has been shown, which needs the GIL.
const python::Object* module_call_code();
void show_module_call(python::Frame call);

// Of a module's call. A scripted forward has no frame, so that call stays the innermost while it
// runs.
bool has_just_begun(python::Frame call);
// The same, but false where this version of PyTorch does not show it.
bool is_about_to_choose_forward(python::Frame call);

// The optimizer of such a frame: its first local after args and kwargs.
inline python::Object* optimizer_of(python::Frame step) { return step.local(2); }

}  // namespace whyoom::torch
