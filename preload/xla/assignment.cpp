// The field numbers are those of XLA's hlo.proto, which never reuses one.
#include "preload/xla/assignment.h"

#include <algorithm>
#include <map>
#include <span>
#include <unordered_map>

#include "preload/xla/wire.h"

namespace whyoom::xla {
namespace {

struct Buffer {
  Result result;
  uint64_t bytes = 0;
  bool is_temporary = false;
};
using Buffers = std::unordered_map<uint64_t, Buffer>;

Buffer read_buffer(std::string_view serialized) {
  Buffer buffer{{}, field_of(serialized, 2).integer};
  for_each_field(field_of(serialized, 3).bytes, [&](const Field& field) {
    if (field.number == 3) append_integers(field, buffer.result.index);
    if (field.number == 4) buffer.result.instruction = static_cast<int64_t>(field.integer);
  });
  return buffer;
}

// Follows the events by which XLA laid the buffer out.
class Heap {
 public:
  explicit Heap(Buffers& buffers) : buffers_(buffers) {}

  void apply(std::string_view event) {
    enum Kind : uint8_t { kAllocate, kFree, kShare };
    const uint64_t kind = field_of(event, 1).integer;
    const uint64_t id = field_of(event, 2).integer;
    if (!buffers_[id].is_temporary) return;
    if (kind != kFree) first_in_place_[id] = kind == kShare ? field_of(event, 5).integer : id;
    const uint64_t first = first_in_place_[id];
    Place& place = places_[first];
    if (kind != kFree) {
      if (place.users++ == 0) bytes_ += buffers_[first].bytes;
      place.holders.push_back(id);
    } else if (place.users != 0 && --place.users == 0) {
      bytes_ -= buffers_[first].bytes;
    }
  }

  uint64_t bytes() const { return bytes_; }

  void list(std::vector<std::vector<Result>>& live) const {
    for (const auto& [first, place] : places_) {
      if (place.users == 0) continue;
      std::vector<Result>& results = live.emplace_back();
      for (const uint64_t id : place.holders) results.push_back(buffers_[id].result);
    }
  }

 private:
  struct Place {
    size_t users = 0;
    std::vector<uint64_t> holders;
  };

  Buffers& buffers_;
  std::unordered_map<uint64_t, uint64_t> first_in_place_;
  std::map<uint64_t, Place> places_;
  uint64_t bytes_ = 0;
};

// Each trace lays out a stretch of its own, so their peaks add up.
void add_peak(std::string_view trace, Buffers& buffers, Temporaries& found) {
  std::vector<std::string_view> events;
  size_t until_peak = 0;
  uint64_t most = 0;
  Heap whole(buffers);
  for_each_field(trace, [&](const Field& event) {
    if (event.number != 1) return;
    whole.apply(events.emplace_back(event.bytes));
    if (whole.bytes() <= most) return;
    most = whole.bytes();
    until_peak = events.size();
  });
  Heap at_peak(buffers);
  for (const std::string_view event : std::span(events).first(until_peak)) at_peak.apply(event);
  at_peak.list(found.at_peak);
}

}  // namespace

Temporaries read_temporaries(std::string_view serialized) {
  Buffers buffers;
  std::string_view largest;
  Temporaries found;
  for_each_field(serialized, [&](const Field& field) {
    if (field.number == 1) buffers[field_of(field.bytes, 1).integer] = read_buffer(field.bytes);
    if (field.number != 3) return;
    // Thread-local, a parameter, an output, or a constant.
    constexpr uint32_t kOtherUses[] = {3, 5, 7, 12};
    const bool is_other = std::ranges::any_of(
        kOtherUses, [&](uint32_t flag) { return field_of(field.bytes, flag).integer != 0; });
    const uint64_t bytes = field_of(field.bytes, 2).integer;
    if (is_other || bytes <= found.bytes) return;
    found.bytes = bytes;
    largest = field.bytes;
  });
  for_each_field(largest, [&](const Field& assigned) {
    if (assigned.number != 9) return;
    Buffer& buffer = buffers[field_of(assigned.bytes, 1).integer];
    buffer.is_temporary = true;
    if (buffer.result.instruction != 0) found.instructions.insert(buffer.result.instruction);
  });
  for_each_field(serialized, [&](const Field& trace) {
    if (trace.number == 4) add_peak(trace.bytes, buffers, found);
  });
  return found;
}

}  // namespace whyoom::xla
