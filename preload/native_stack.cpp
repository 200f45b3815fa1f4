#include "preload/native_stack.h"

#include <unwind.h>

#include <algorithm>

#include "preload/python/frame.h"

namespace whyoom {

NativeStack::NativeStack(LoadedObjects& objects) : objects_(objects) {
  const auto visit = [](_Unwind_Context* context, void* data) {
    auto& stack = *static_cast<NativeStack*>(data);
    const auto* address = reinterpret_cast<const void*>(_Unwind_GetIP(context));
    if (address != nullptr && !is_ours(address)) stack.frames_[stack.size_++] = address;
    return stack.size_ < stack.frames_.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(visit, this);

  // The Python frames take the place of the interpreter's.
  if (!python::Frame::innermost()) return;
  const LoadedObject* interpreter =
      objects_.at(reinterpret_cast<const void*>(python::api()->Py_IsInitialized));
  size_ = std::find_if(frames_.begin(), frames_.begin() + size_,
                       [&](const void* frame) { return objects_.at(frame) == interpreter; }) -
          frames_.begin();
}

bool NativeStack::passes_through(std::string_view library) const {
  return std::any_of(frames_.begin(), frames_.begin() + size_, [&](const void* frame) {
    const LoadedObject* object = objects_.at(frame);
    return object != nullptr && object->file_name().starts_with(library);
  });
}

std::string_view NativeStack::caller() const {
  for (size_t i = 0; i < size_; ++i) {
    const LoadedObject* object = objects_.at(frames_[i]);
    if (object == nullptr) break;
    const std::string_view name = object->file_name();
    if (!name.starts_with("libcuda") && !name.starts_with("libcupti")) return name;
  }
  return {};
}

std::vector<std::string> NativeStack::libraries() const {
  std::vector<std::string> paths;
  for (size_t i = 0; i < size_; ++i) {
    const LoadedObject* object = objects_.at(frames_[i]);
    if (object != nullptr && std::ranges::find(paths, object->name) == paths.end())
      paths.push_back(object->name);
  }
  return paths;
}

journal::Id NativeStack::intern(Recorder& recorder, journal::Id outer) const {
  // Before the journal is locked, as this may wait for a thread that is in dlopen.
  std::vector<LoadedObject*> objects(size_);
  for (size_t i = 0; i < size_; ++i) objects[i] = objects_.at(frames_[i]);

  const Recorder::Locked journal = recorder.journal();
  for (size_t i = size_; i-- > 0;) {
    journal::NativeFrame frame{outer, 0, reinterpret_cast<uintptr_t>(frames_[i])};
    if (LoadedObject* object = objects[i]) {
      if (object->binary == 0) {
        object->binary = journal->intern(journal::Binary{journal->text(object->absolute_path()),
                                                         journal->text(object->build_id)});
      }
      frame.binary = object->binary;
      frame.address -= object->bias;
    }
    outer = journal->intern(frame);
    if (outer == 0) break;
  }
  return outer;
}

}  // namespace whyoom
