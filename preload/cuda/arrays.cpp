// Arrays. The driver does not say what one takes, so its size is that of its elements.
#include <algorithm>

#include "preload/cuda/handlers.h"
#include "preload/cuda/layouts.h"
#include "preload/recorder.h"

namespace whyoom::cuda {
namespace {

void created(const Event& event, const Array3dDescriptor& array, uint32_t levels) {
  if ((array.flags & kSparseOrDeferred) != 0) return;
  uint64_t elements = 0;
  for (uint32_t level = 0; level < std::clamp(levels, 1U, 32U); ++level) {
    const auto side = [&](uint64_t whole) { return std::max<uint64_t>(whole >> level, 1); };
    const bool has_layers = (array.flags & kLayeredOrCubemap) != 0;
    elements +=
        side(array.width) * side(array.height) * (has_layers ? array.depth : side(array.depth));
    if (std::max({array.width, array.height, has_layers ? 0 : array.depth}) >> level <= 1) break;
  }
  const uint64_t bytes = elements * array.channels * channel_bytes(array.format);
  if (Recorder* recorder = bytes == 0 ? Recorder::start() : nullptr)
    recorder->journal()->note(journal::Gap::kSizeUnknown);
  allocated_or_refused(event, &event.at<uint64_t>(0), bytes, journal::Memory::kArray);
}

// With any other status, the description may not be there.
bool was_understood(const Event& event) {
  return event.status == kSuccess || event.status == kOutOfMemory;
}

void flat(Event& event) {
  if (!was_understood(event)) return;
  const auto& [width, height, format, channels] = event.at<const ArrayDescriptor>(1);
  created(event, {width, height, 0, format, channels, 0}, 1);
}

template <bool HasLevels>
void deep(Event& event) {
  if (was_understood(event))
    created(event, event.at<const Array3dDescriptor>(1), HasLevels ? event.integer(2) : 1);
}

}  // namespace

const Handler kCreateArray{Family::kMemory, flat};
const Handler kCreateArray3d{Family::kMemory, deep<false>};
const Handler kCreateMipmap{Family::kMemory, deep<true>};

}  // namespace whyoom::cuda
