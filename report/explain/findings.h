// What a log says, before any conclusion is drawn from it.
#pragma once

#include <bitset>

#include "report/explain/messages.h"
#include "report/explain/pattern.h"
#include "report/model/model.h"

namespace whyoom::report::explain {

// These keep memory constant. docs/explain.md states them.
constexpr size_t kMostFailures = 100;
constexpr size_t kMostFrames = 128;
constexpr size_t kMostWriters = 256;
constexpr size_t kMostRanks = 64;
constexpr size_t kMostProcesses = 64;
constexpr size_t kMostChunkSizes = 6;

// Lines of progress. A bar may be drawn once more as a job dies, and a few ranks may finish their
// step.
constexpr uint64_t kSurelyPast = 10;

class Figures {
 public:
  std::optional<Figure>& operator[](Field field) { return items_[static_cast<size_t>(field)]; }
  const std::optional<Figure>& operator[](Field field) const {
    return items_[static_cast<size_t>(field)];
  }
  Bytes value(Field field) const {
    const std::optional<Figure>& figure = (*this)[field];
    return figure ? Bytes(figure->value) : std::nullopt;
  }
  bool operator==(const Figures&) const = default;

 private:
  std::array<std::optional<Figure>, kNumericFields> items_;
};

// A rank that failed, and where.
struct FailedRank {
  int rank = 0;
  std::optional<int> gpu;

  bool operator==(const FailedRank&) const = default;
};

struct Chunks {
  int64_t each = 0;
  int64_t count = 0;
};

struct ListedProcess {
  int64_t pid = 0;
  int64_t bytes = 0;
};

// The state of a card, as one message gives it.
struct Snapshot {
  Figures figures;
  std::vector<ListedProcess> processes;
  std::vector<Chunks> chunks;               // the sizes that hold the most, largest total first
  bool has_wording_of_pytorch_2_1 = false;  // which brought expandable segments

  bool is_empty() const {
    return !figures[Field::kCapacity] && !figures[Field::kLimit] && !figures[Field::kTensors] &&
           !figures[Field::kInUse];
  }
};

// The largest value in a program that XLA compiled.
struct PeakBuffer {
  Figure size;
  std::optional<Shape> shape;
  std::string dtype;
  std::string node;
  std::optional<StackFrame> frame;
};

struct Event {
  const Message* message = nullptr;
  Kind kind = Kind::kIgnored;
  uint64_t offset = 0;  // in the cleaned text
  std::string quote;
  bool was_raised = false;  // and not only logged
  // How many lines of progress the log had when it last printed this.
  uint64_t progress = 0;

  std::optional<Figure> request;
  std::optional<Shape> shape;
  std::string dtype;
  std::string node;
  bool names_its_node = false;  // and did not only take it from its traceback
  std::string op;
  std::optional<int> gpu;
  std::vector<FailedRank> ranks;
  std::shared_ptr<const Stack> stack;  // may be null
  bool stack_is_definition = false;

  Snapshot snapshot;
  Bytes inputs;
  Bytes temporaries;
  std::optional<PeakBuffer> peak_buffer;

  // TensorFlow asks again for a little less each time, and often succeeds in the end.
  bool is_refused_pinning() const {
    return kind == Kind::kOnHost && message->source == Source::kXla &&
           message->wording.find("host") != std::string_view::npos;
  }
};

struct Findings {
  std::vector<Event> events;  // in order, without repeats
  bool has_unlisted_failures = false;
  uint64_t progress = 0;  // lines that show a loop at work
  Figures facts;
  journal::Engine engine{};
  std::bitset<static_cast<size_t>(Setting::kCount)> settings;

  bool shows(Setting setting) const { return settings[static_cast<size_t>(setting)]; }
  bool got_past(const Event& event) const { return progress >= event.progress + kSurelyPast; }
  const Event* first(Kind kind) const {
    for (const Event& event : events) {
      if (event.kind == kind) return &event;
    }
    return nullptr;
  }
};

}  // namespace whyoom::report::explain
