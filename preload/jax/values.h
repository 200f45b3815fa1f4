// Names the values inside a program that JAX compiled.
#pragma once

#include "preload/jax/pjrt.h"
#include "preload/recorder.h"

namespace whyoom::jax {

journal::Id intern_program(Recorder& recorder, const Executable& executable);

}  // namespace whyoom::jax
