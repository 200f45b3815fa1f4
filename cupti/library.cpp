#include "cupti/library.h"

#include <dlfcn.h>

#include "cupti/places.h"
#include "preload/linker.h"
#include "preload/native_stack.h"
#include "preload/python/api.h"
#include "preload/thread_state.h"

namespace whyoom::cupti {
namespace {

void* open_in(const std::vector<std::string>& folders, int mode) {
  for (const std::string& folder : folders) {
    for (const char* name : kFileNames) {
      if (void* handle = dlopen((folder + name).c_str(), RTLD_LAZY | RTLD_LOCAL | mode))
        return handle;
      dlerror();
    }
  }
  return nullptr;
}

// A framework that is imported later gets whichever copy has its CUPTI's name by then, and may not
// work with a stranger's. So in Python only the environment's own copy is loaded.
void* open_any(const void* caller, bool is_injected) {
  if (void* loaded = open_in({""}, RTLD_NOLOAD)) return loaded;
  LoadedObjects& objects = ThreadState::get().objects;
  std::vector<std::string> paths = NativeStack(objects).libraries();
  if (const LoadedObject* object = caller != nullptr ? objects.at(caller) : nullptr)
    paths.push_back(object->name);
  for (const std::string& path : paths) {
    if (void* near = open_in(folders_near(path), 0)) return near;
  }
  const bool has_python = python::api() != nullptr || python::is_unknown_version();
  return !has_python || is_injected ? open_in(system_folders(), 0) : nullptr;
}

}  // namespace

bool Library::load(const void* caller, bool is_injected) {
  // By a function that we do not hook.
  const bool is_global = find_symbol(RTLD_DEFAULT, "cuptiUnsubscribe") != nullptr;
  void* handle = is_global ? RTLD_DEFAULT : open_any(caller, is_injected);
  if (!is_global && handle == nullptr) return false;
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    void* found = find_symbol(handle, name);
    function = reinterpret_cast<Function>(is_ours(found) ? find_symbol(RTLD_NEXT, name) : found);
    return function != nullptr;
  };
  return find(subscribe, "cuptiSubscribe") && find(unsubscribe, "cuptiUnsubscribe") &&
         find(enable, "cuptiEnableCallback") && find(callback_name, "cuptiGetCallbackName") &&
         find(device_id, "cuptiGetDeviceId");
}

}  // namespace whyoom::cupti
