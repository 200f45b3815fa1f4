// Tells one Python stack from another at the cost of one pass over its frames.
#pragma once

#include <array>
#include <bit>

#include "journal/flat_map.h"
#include "preload/python/frame.h"

namespace whyoom::python {

class Signature {
 public:
  static constexpr size_t kMaxFrames = 64;
  using FrameSet = uint64_t;  // a bit for each frame

  // Takes the frames from `innermost` that are inside `boundary`, and none beyond one that runs
  // `last_code`. False if there are too many.
  bool read(Frame innermost, Frame boundary, uint64_t seed, const Object* last_code) {
    layout_ = innermost.layout_;
    size_ = 0;
    hash_ = seed;
    ends_at_last_code_ = false;
    if (!innermost) [[unlikely]]
      return true;
    // The loop has few branches, as ours are seldom predicted between two of the job's operators.
    const Layout layout = *layout_;
    const bool has_entries = layout.frame_owner != kAbsent;
    const int owner = has_entries ? layout.frame_owner : layout.frame_caller;
    const int first_entry_owner = has_entries ? kFirstEntryOwner : UINT8_MAX + 1;
    const uint64_t instruction_bits = layout.code_instructions != kAbsent ? UINT64_MAX : UINT32_MAX;
    // An entry frame's code may be null, but is never this.
    const uintptr_t last = reinterpret_cast<uintptr_t>(last_code) | (last_code == nullptr ? 1 : 0);
    constexpr uint64_t kOddNumber = 0x9e3779b97f4a7c15;
    size_t size = 0;
    uint64_t hash = seed;
    for (const void* raw = innermost.raw_; raw != nullptr && raw != boundary.raw_;
         raw = read_at<const void*>(raw, layout.frame_caller)) {
      if (size == kMaxFrames) [[unlikely]]
        return false;
      frames_[size] = raw;
      size += read_at<uint8_t>(raw, owner) < first_entry_owner ? 1 : 0;
      const auto code = reinterpret_cast<uintptr_t>(Frame(&layout, raw).code());
      hash =
          hash * kOddNumber +
          journal::mix(code, read_at<uint64_t>(raw, layout.frame_instruction) & instruction_bits);
      if (code == last) {
        ends_at_last_code_ = size != 0 && frames_[size - 1] == raw;
        break;
      }
    }
    size_ = size;
    hash_ = hash;
    return true;
  }

  bool ends_at_last_code() const { return ends_at_last_code_; }
  size_t size() const { return size_; }
  Frame operator[](size_t from_innermost) const { return {layout_, frames_[from_innermost]}; }

  // Of the addresses of the code and the instructions.
  uint64_t hash() const { return hash_; }

  // Of the code itself, for the frames whose code may be freed and replaced.
  uint64_t fingerprint(FrameSet frames) const {
    uint64_t print = 0;
    for (; frames != 0; frames &= frames - 1)
      print = journal::mix(print, (*this)[std::countr_zero(frames)].fingerprint());
    return print;
  }

  // The same, where it is not known which those are.
  uint64_t fingerprint() const {
    uint64_t print = 0;
    for (size_t at = 0; at < size_; ++at) {
      const Frame frame = (*this)[at];
      if (type_of(frame.code()) == found_api().code_type)
        print = journal::mix(print, frame.fingerprint());
    }
    return print;
  }

 private:
  const Layout* layout_ = nullptr;
  size_t size_ = 0;
  uint64_t hash_ = 0;
  bool ends_at_last_code_ = false;
  std::array<const void*, kMaxFrames> frames_{};
};

}  // namespace whyoom::python
