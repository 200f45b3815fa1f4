#include "preload/python/stack.h"

#include "preload/recorder.h"

namespace whyoom::python {
namespace {

constexpr size_t kMaxFrames = 256;
constexpr size_t kMaxKnown = 32 << 10;

bool is_unchanged(const StackFrame& before, Frame now) {
  return before.code == now.code() && before.instruction == now.instruction() &&
         (before.installed || before.fingerprint == now.fingerprint());
}

}  // namespace

StackFrame StackReader::look_up(Recorder& recorder, Frame frame, journal::Id caller) {
  StackFrame found{frame, frame.code(), frame.instruction(), caller, 0, 0, true};
  // Not the job's: the shim through which 3.13 and later return from __init__.
  if (type_of(found.code) != api()->code_type || frame.file() == frame.function()) return found;

  found.fingerprint = frame.fingerprint();
  const uint64_t key =
      journal::mix(found.fingerprint ^ reinterpret_cast<uintptr_t>(found.code),
                   uint64_t{caller} << 32 | static_cast<uint32_t>(found.instruction));
  Known known{};
  if (const Known* cached = known_.find(key)) {
    known = *cached;
  } else {
    const std::string file = utf8(frame.file());
    const std::string function = utf8(frame.function());
    const int line = frame.line();
    known.mark = classify_(file, function);
    known.installed = file.find("-packages/") != std::string::npos && function != "<module>";
    const Recorder::Locked journal = recorder.journal();
    known.id = journal->intern(
        journal::PythonFrame{caller, journal->text(function), journal->text(file), line});
    if (known_.size() >= kMaxKnown) known_.clear();
    known_.put(key, known);
  }
  found.id = known.id;
  found.mark = known.mark;
  found.installed = known.installed;
  return found;
}

Stack StackReader::capture(Recorder& recorder, Frame boundary, journal::Id base) {
  walked_.clear();
  for (Frame frame = Frame::innermost(); frame && frame != boundary && walked_.size() < kMaxFrames;
       frame = frame.caller()) {
    walked_.push_back(frame);
  }
  if (walked_.empty()) {
    if (is_unknown_version()) recorder.journal()->note(journal::Gap::kUnknownPython);
    return {base, {}};
  }

  if (std::exchange(base_, base) != base) frames_.clear();
  size_t same = 0;
  auto frame = walked_.rbegin();
  for (; frame != walked_.rend() && same < frames_.size() && is_unchanged(frames_[same], *frame);
       ++frame) {
    frames_[same++].frame = *frame;
  }
  frames_.resize(same);
  for (; frame != walked_.rend(); ++frame) {
    frames_.push_back(look_up(recorder, *frame, frames_.empty() ? base : frames_.back().id));
  }
  return {frames_.back().id, frames_};
}

}  // namespace whyoom::python
