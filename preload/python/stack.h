// Interns the calling thread's Python stack. Consecutive stacks share most of their frames, so
// only those that changed are looked up.
#pragma once

#include <span>
#include <vector>

#include "journal/flat_map.h"
#include "journal/format.h"
#include "preload/python/frame.h"

namespace whyoom {
class Recorder;
}

namespace whyoom::python {

// What an adapter makes of a function. Zero is nothing special.
using Mark = uint8_t;
using Classify = Mark (*)(std::string_view file, std::string_view function);

struct StackFrame {
  Frame frame;
  const Object* code;
  int instruction;
  journal::Id id;
  uint64_t fingerprint;
  Mark mark;
  bool installed;  // part of a package, so its code is not about to be freed and replaced
};

struct Stack {
  journal::Id id;
  std::span<const StackFrame> frames;  // outermost first; valid until the next capture
};

// Gives frames their ids.
class FrameTable {
 public:
  struct Entry {
    journal::Id id;
    Mark mark;
  };
  virtual Entry intern(Frame frame, journal::Id caller, std::string_view file,
                       std::string_view function) = 0;

 protected:
  ~FrameTable() = default;
};

// One reader serves one table, as it remembers the ids.
class StackReader {
 public:
  explicit StackReader(Classify classify = nullptr) : classify_(classify) {}

  // Takes the frames inside `boundary`, and puts them on top of the stack `base`.
  Stack capture(Recorder& recorder, Frame boundary = {}, journal::Id base = 0);
  Stack capture(FrameTable& table, Frame boundary = {}, journal::Id base = 0);

 private:
  struct Known {
    journal::Id id;
    Mark mark;
    bool installed;
  };

  StackFrame look_up(FrameTable& table, Frame frame, journal::Id caller);

  Classify classify_;
  std::vector<Frame> walked_;
  std::vector<StackFrame> frames_;
  journal::Id base_ = 0;
  journal::FlatMap<Known> known_;
};

}  // namespace whyoom::python
