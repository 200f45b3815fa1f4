#include "preload/linker.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>
#include <vector>

#include "preload/message.h"
#include "preload/thread_state.h"

namespace whyoom {
namespace {

constexpr std::string_view kRuntime = "libcudart";

// Every glibc has this version: in libdl before 2.34, and since then in libc, as an alias of the
// current one.
Dlsym glibc_dlsym() {
  static std::atomic<Dlsym> found = nullptr;
  if (found.load(std::memory_order_relaxed) == nullptr) {
    found = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
  }
  return found.load(std::memory_order_relaxed);
}

void* checked(void* result) {
  if (result == nullptr) dlerror();
  return result;
}

void* find_other(const std::string& library, const char* name) {
  void* found = library.empty() ? nullptr : find_in_library(library.c_str(), name);
  return is_ours(found) ? nullptr : found;
}

void* find_in_object(const LoadedObject* object, const char* name) {
  return object != nullptr ? find_other(object->name, name) : nullptr;
}

}  // namespace

Dlsym next_dlsym() {
  static std::atomic<Dlsym> found = nullptr;
  if (found.load(std::memory_order_relaxed) == nullptr) {
    found = reinterpret_cast<Dlsym>(find_symbol(RTLD_NEXT, "dlsym"));
  }
  return found.load(std::memory_order_relaxed);
}

void* find_symbol(void* handle, const char* name) { return checked(glibc_dlsym()(handle, name)); }

void* find_in_library(const char* library, const char* name) {
  void* handle = checked(dlopen(library, RTLD_LAZY | RTLD_NOLOAD));
  if (handle == nullptr) return nullptr;
  void* found = find_symbol(handle, name);
  dlclose(handle);
  return found;
}

void* visible_definition(const char* name, const void* caller, LoadedObjects& objects) {
  const LoadedObject* from = objects.at(caller);
  void* global = find_symbol(RTLD_NEXT, name);
  if (global == nullptr) return find_in_object(from, name);  // loaded with RTLD_LOCAL

  // With two CUDA runtimes loaded, the first need not be the one that the caller was linked to.
  const LoadedObject* owner = objects.at(global);
  const char* version = from != nullptr ? from->needed_version(kRuntime) : nullptr;
  if (version == nullptr || owner == nullptr || !owner->file_name().starts_with(kRuntime)) {
    return global;
  }
  if (void* versioned = checked(dlvsym(RTLD_NEXT, name, version))) return versioned;
  void* own = find_in_object(from, name);
  return own != nullptr ? own : global;
}

void* next_definition(const char* name, const void* caller, LoadedObjects& objects) {
  if (void* visible = visible_definition(name, caller, objects)) return visible;
  // Only here, as a last resort, do we take the lock of the loader's list.
  std::vector<std::string> libraries;
  const auto list = [](dl_phdr_info* info, size_t /*size*/, void* names) {
    static_cast<std::vector<std::string>*>(names)->emplace_back(info->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(list, &libraries);
  for (const std::string& library : libraries) {
    if (void* found = find_other(library, name)) return found;
  }
  return nullptr;
}

void* definition_for(const char* name, const void* caller) {
  const KeepErrno keep_errno;
  ThreadState& thread = ThreadState::get();
  const auto serial_at = [&](const void* address) {
    const LoadedObject* object = thread.objects.at(address);
    return object != nullptr ? object->serial : 0;
  };
  const uint64_t key = uint64_t{serial_at(caller)} << 47 ^ reinterpret_cast<uintptr_t>(name);
  // The library that had the definition may have been unloaded since.
  if (const Definition* known = thread.definitions.find(key);
      known != nullptr && serial_at(known->address) == known->serial) {
    return known->address;
  }
  void* address = next_definition(name, caller, thread.objects);
  if (address != nullptr) thread.definitions.put(key, {address, serial_at(address)});
  return address;
}

void fail_as_undefined(const char* name) {
  say("%s was called, but no library defines it.", name);
  std::_Exit(127);
}

}  // namespace whyoom
