// Calls that allocate nothing themselves. One may still run out of memory, as a launch does when it
// loads its kernel, or be the first to hear that a kernel has crashed.
#include "journal/faults.h"

#include "preload/blocks.h"
#include "preload/cuda/handlers.h"
#include "preload/driver.h"
#include "preload/native_stack.h"
#include "preload/thread_state.h"

namespace whyoom::cuda {
namespace {

void watched(Event& event) {
  if (event.status == kOutOfMemory)
    block_refused({0, journal::kUnknown, journal::Memory::kPlain}, event.function);
}

}  // namespace

void note_if_fault(const Event& event) {
  Recorder* recorder = journal::find_fault(event.status) != nullptr ? Recorder::start() : nullptr;
  if (recorder == nullptr || recorder->journal()->header().fault.clock != 0) return;
  const int device = driver::current_device().value_or(0);
  if (!recorder->use_device(device)) return;
  ThreadState& thread = ThreadState::get();
  const journal::Id stack =
      NativeStack(thread.objects).intern(*recorder, thread.python.capture(*recorder).id);
  recorder->prepare_for_failure();
  recorder->journal()->add_fault(device, event.status, event.function, stack);
}

const Handler kWatch{Family::kStatus, watched};

}  // namespace whyoom::cuda
