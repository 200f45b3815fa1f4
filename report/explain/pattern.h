// The wording of a message, with a placeholder for each figure or name in it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace whyoom::report::explain {

enum class Field : uint8_t {
  // Sizes.
  kRequest,
  kRounded,  // the request, as the allocator rounded it
  kCapacity,
  kFree,
  kTensors,
  kInUse,  // the same, said again
  kReserved,
  kIdle,
  kLimit,
  kOwn,      // all that this process has on the card
  kProcess,  // all that some process has
  kChunk,
  kRegion,
  kBuffer,
  kInputs,  // of a program that XLA compiled
  kTemporaries,
  kPool,  // as announced at start-up
  kFreeAtStart,
  kHostUsed,
  kHostLimit,
  // Whole numbers.
  kCount,
  kGpu,
  kPid,
  kLine,
  kRank,
  // Text. It runs up to the pattern's next literal; with none, it is one name.
  kShape,
  kDtype,
  kNode,
  kOp,
  kAllocator,
  kFile,
  kFunction,
  kAnything,
  kFewWords,
};
constexpr size_t kNumericFields = static_cast<size_t>(Field::kShape);

// No allocation is this large: the figure is corrupt, or stands for "no limit".
constexpr int64_t kExabyte = int64_t{1} << 60;

struct Figure {
  int64_t value = 0;  // at most kExabyte
  int64_t slack = 0;  // how far rounding may have moved it

  bool operator==(const Figure&) const = default;
};

struct Capture {
  Field field = Field::kAnything;
  Figure figure;
  std::string_view text;
};

class Captures {
 public:
  void add(const Capture& capture) { items_.at(count_++) = capture; }
  const Capture* begin() const { return items_.data(); }
  const Capture* end() const { return items_.data() + count_; }

  std::optional<Figure> figure(Field field) const;
  // Put together again if it was wrapped. Empty if there is none.
  std::string text(Field field) const;

 private:
  std::array<Capture, 6> items_;
  size_t count_ = 0;
};

class Pattern {
 public:
  // `wording` has placeholders such as `<request>`. Its anchor ends at the first of them, or at
  // `|`. A size needs a unit, unless `default_unit` gives one.
  Pattern(std::string_view wording, int64_t default_unit);

  const std::string& anchor() const { return anchor_; }

  // Matches what follows the anchor, and returns its length.
  std::optional<size_t> match(std::string_view text, Captures& captures) const;

 private:
  struct Step {
    std::optional<Field> field;
    std::string literal;  // follows the field
  };

  std::string anchor_;
  std::vector<Step> steps_;
  int64_t default_unit_;
};

}  // namespace whyoom::report::explain
