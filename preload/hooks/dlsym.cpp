// A lookup on a library's handle skips preloaded symbols, so dlsym itself has to hand out our
// hooks.
#include <dlfcn.h>

#include "preload/cuda/hooks.h"
#include "preload/jax/hooks.h"
#include "preload/linker.h"
#include "preload/thread_state.h"

namespace whyoom {
namespace {

void* hooked_dlsym(void* handle, const char* name) {
  const cuda::Hook& hook = *cuda::find_hook(name);
  void* found = next_dlsym()(handle, name);
  if (!is_ours(found)) return cuda::wrap(hook, found);

  // The search covered the whole process and met our export. Answer as if that were not there, or
  // a test of whether CUDA is loaded would always pass.
  const void* caller = handle == RTLD_DEFAULT ? __builtin_return_address(0) : nullptr;
  found = visible_definition(name, caller, ThreadState::get().objects);
  if (found == nullptr) found = next_dlsym()(RTLD_NEXT, name);  // fails, and sets dlerror
  return cuda::wrap(hook, found);
}

void* plugin_dlsym(void* handle, const char* name) {
  void* found = next_dlsym()(handle, name);
  return found != nullptr ? jax::wrap_entry_point(found) : nullptr;
}

}  // namespace

// Tells dlsym.S where to jump.
extern "C" Dlsym whyoom_choose_dlsym(void* handle, const char* name) {
  if (handle == RTLD_NEXT || name == nullptr) return next_dlsym();
  if (name[0] == 'c' && name[1] == 'u' && cuda::find_hook(name) != nullptr) return hooked_dlsym;
  if (name[0] == 'G' && handle != RTLD_DEFAULT && name == jax::kEntryPoint) return plugin_dlsym;
  return next_dlsym();
}

}  // namespace whyoom
