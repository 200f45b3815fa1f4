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

class JournalFrames final : public FrameTable {
 public:
  JournalFrames(Recorder& recorder, Classify classify) : recorder_(recorder), classify_(classify) {}

  Entry intern(Frame frame, journal::Id caller, std::string_view file,
               std::string_view function) override {
    const int line = frame.line();
    const Recorder::Locked journal = recorder_.journal();
    return {journal->intern(
                journal::PythonFrame{caller, journal->text(function), journal->text(file), line}),
            classify_(file, function)};
  }

 private:
  Recorder& recorder_;
  Classify classify_;
};

}  // namespace

StackFrame StackReader::look_up(FrameTable& table, Frame frame, journal::Id caller) {
  StackFrame found{frame, frame.code(), frame.instruction(), caller, 0, 0, true};
  // Not the job's: the shim through which 3.13 and later return from __init__.
  if (type_of(found.code) != api()->code_type || frame.file() == frame.function()) return found;

  found.fingerprint = frame.fingerprint();
  const uint64_t key =
      journal::mix(journal::mix(found.fingerprint, reinterpret_cast<uintptr_t>(found.code)),
                   uint64_t{caller} << 32 | static_cast<uint32_t>(found.instruction));
  Known known{};
  if (const Known* cached = known_.find(key)) {
    known = *cached;
  } else {
    const std::string file = utf8(frame.file());
    const std::string function = utf8(frame.function());
    const auto [id, mark] = table.intern(frame, caller, file, function);
    known = {id, mark, file.find("-packages/") != std::string::npos && function != "<module>"};
    if (known_.size() >= kMaxKnown) known_.clear();
    known_.put(key, known);
  }
  found.id = known.id;
  found.mark = known.mark;
  found.installed = known.installed;
  return found;
}

Stack StackReader::capture(Recorder& recorder, Frame boundary, journal::Id base) {
  JournalFrames table(recorder, classify_);
  const Stack stack = capture(table, boundary, base);
  if (stack.frames.empty() && is_unknown_version()) {
    recorder.journal()->note(journal::Gap::kUnknownPython);
  }
  return stack;
}

Stack StackReader::capture(FrameTable& table, Frame boundary, journal::Id base) {
  walked_.clear();
  for (Frame frame = Frame::innermost(); frame && frame != boundary && walked_.size() < kMaxFrames;
       frame = frame.caller()) {
    walked_.push_back(frame);
  }
  if (walked_.empty()) return {base, {}};

  if (std::exchange(base_, base) != base) frames_.clear();
  size_t same = 0;
  auto frame = walked_.rbegin();
  for (; frame != walked_.rend() && same < frames_.size() && is_unchanged(frames_[same], *frame);
       ++frame) {
    frames_[same++].frame = *frame;
  }
  frames_.resize(same);
  for (; frame != walked_.rend(); ++frame) {
    frames_.push_back(look_up(table, *frame, frames_.empty() ? base : frames_.back().id));
  }
  return {frames_.back().id, frames_};
}

}  // namespace whyoom::python
