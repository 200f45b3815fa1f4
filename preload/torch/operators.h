// Which operator is allocating: the outermost at::_ops::NAME::call on the native stack, or
// ::redispatch where the call was boxed, as those through torch.ops are.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "journal/flat_map.h"
#include "preload/loaded_objects.h"

namespace whyoom {
class Recorder;
}

namespace whyoom::torch {

// The operators' entry points, from libtorch's exported symbols. PyTorch is never unloaded.
class OperatorTable {
 public:
  explicit OperatorTable(LoadedObjects& objects);

  // Without its overload (`add`, not `add_Tensor`). Empty if the address is in no entry point.
  std::string_view name_at(uintptr_t address) const;

 private:
  struct Range {
    uintptr_t start;
    uintptr_t end;
    std::string_view name;
  };

  void read_symbols(const LoadedObject& library);

  std::vector<Range> entry_points_;        // by address
  std::vector<std::string_view> kernels_;  // sorted; unlike entry points, named without overloads
};

// A real unwind costs more than a tensor may. But a return address fixes the size of its frame, and
// so where the next one lies: once an unwind has shown those sizes, a walk is one load a frame.
class OperatorFinder {
 public:
  // Starts to fetch what `current` will need, and gives its key. `site` is a number that tends to
  // be the same when the operator is.
  uint64_t expect(uint64_t site) {
    // One operator makes its tensors on several paths, which may be equally deep.
    const uint64_t place =
        journal::mix(site, reinterpret_cast<uintptr_t>(__builtin_frame_address(0)));
    const uint64_t key =
        place == std::exchange(last_place_, place) ? place + last_checksum_ : place;
    walks_.prefetch(key);
    return key;
  }
  journal::Id current(uint64_t key, const OperatorTable& table, LoadedObjects& objects,
                      Recorder& recorder);

  // To be called before another thread uses this.
  void leave_stack() { highest_slot_ = 0; }

 private:
  struct Step {
    uint32_t frame_bytes;  // zero: it varies, so only an unwind gets past this frame
    journal::Id op;
    bool is_last;
  };

  // A walk's loads wait for each other. Those that check for the same walk again do not.
  struct Walked {
    static constexpr size_t kGroup = 4;

    uint64_t checksum;  // of the return addresses
    journal::Id op;
    uint16_t count;  // a multiple of kGroup, for which the last slot is repeated
    std::array<uint16_t, 13 * kGroup> slots;  // in words, from the first

    uint64_t checksum_at(const uintptr_t* first_slot) const;
  };

  std::optional<journal::Id> walk(const uintptr_t* first_slot, uint64_t key);
  journal::Id unwind(const OperatorTable& table, LoadedObjects& objects, Recorder& recorder);

  journal::FlatMap<Step> steps_;    // by return address
  journal::FlatMap<Walked> walks_;  // by site and depth
  uintptr_t highest_slot_ = 0;      // the stack is known to reach this far
  uint64_t last_place_ = 0;
  uint64_t last_checksum_ = 0;
};

}  // namespace whyoom::torch
