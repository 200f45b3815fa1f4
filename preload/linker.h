// Finds the definitions that our hooks stand in front of.
#pragma once

#include "preload/loaded_objects.h"

namespace whyoom {

using Dlsym = void* (*)(void*, const char*);

// The dlsym that the job would reach without us: another interposer's, or glibc's.
Dlsym next_dlsym();

// glibc's dlsym, for our own needs. It leaves no error behind for the job's dlerror.
void* find_symbol(void* handle, const char* name);

// Looks in a library and its dependencies, if it is loaded already.
void* find_in_library(const char* library, const char* name);

// What an import of `name` by the code at `caller` would be bound to without us, or null.
void* visible_definition(const char* name, const void* caller, LoadedObjects& objects);

// The same, or else any definition: a tail call hides who the caller was.
void* next_definition(const char* name, const void* caller, LoadedObjects& objects);

// The same, remembered for each calling library. `name` must be a literal: its address is the key.
void* definition_for(const char* name, const void* caller);

// Ends the process as the loader would have, had we not defined the symbol.
[[noreturn]] void fail_as_undefined(const char* name);

}  // namespace whyoom
