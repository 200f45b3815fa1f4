#include "preload/python/heap.h"

namespace whyoom::python {
namespace {

// Listing the heap takes 8 bytes an object, and time.
constexpr ssize_t kLargestHeap = 4'000'000;

Object* call_builtin(const char* module, const char* name) {
  Object* function = module_member(module, name);
  const bool is_builtin =
      function != nullptr && class_name(function) == "builtin_function_or_method";
  Object* result = is_builtin ? api()->PyObject_CallObject(function, nullptr) : nullptr;
  if (result == nullptr) api()->PyErr_Clear();
  return result;
}

bool heap_is_small() {
  Object* blocks = call_builtin("sys", "getallocatedblocks");
  const bool small = blocks != nullptr && api()->PyLong_AsSsize_t(blocks) <= kLargestHeap;
  api()->Py_DecRef(blocks);
  return small;
}

}  // namespace

Heap::Heap() : objects_(heap_is_small() ? call_builtin("gc", "get_objects") : nullptr) {}

}  // namespace whyoom::python
