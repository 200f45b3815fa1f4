// Virtual memory counts from cuMemCreate until its last handle and its last mapping are gone, in
// whatever order. A handle's value may then be given out again at once, so references are dropped
// before the real call. One that we know can fail only in a context that is already lost.
#include "preload/blocks.h"
#include "preload/cuda/driver_state.h"
#include "preload/cuda/handlers.h"
#include "preload/cuda/layouts.h"
#include "preload/driver.h"
#include "preload/sleep.h"
#include "preload/thread_state.h"
#include "preload/torch/adapter.h"

namespace whyoom::cuda {
namespace {

using journal::Memory;

// Returns the key for its block.
uint64_t add_handle(uint64_t handle, bool awaits_size) {
  DriverState& state = DriverState::get();
  const std::lock_guard lock(state.mutex);
  // A process that imports its own memory gets the handle that it has.
  if (const auto own = state.virtuals.find(handle); awaits_size && own != state.virtuals.end()) {
    ++own->second.references;
    return own->second.key;
  }
  return (state.virtuals[handle] = {kVirtualKeys | ++state.last_virtual, 1, awaits_size}).key;
}

void drop(DriverState& state, uint64_t handle, std::vector<journal::Slot>& dead) {
  const auto found = state.virtuals.find(handle);
  if (found == state.virtuals.end() || --found->second.references > 0) return;
  if (const auto block = block_freeing(found->second.key)) dead.push_back(*block);
  state.virtuals.erase(found);
}

// (handle, bytes, properties)
void created(Event& event) {
  if (event.status != kSuccess && event.status != kOutOfMemory) return;
  const auto& properties = event.at<const MemoryProperties>(2);
  Block block{0, event.words[1], Memory::kVirtual, properties.location};
  if (properties.location_type != kOnDevice) block.memory = Memory::kPinned;  // NCCL does this
  if (event.status == kOutOfMemory) return block_refused(block);
  block.key = add_handle(event.at<uint64_t>(0), false);
  block_allocated(block);
}

void imported(Event& event) {
  if (event.status == kSuccess) add_handle(event.at<uint64_t>(0), true);
}

void retained(Event& event) {
  if (event.status != kSuccess) return;
  DriverState& state = DriverState::get();
  const std::lock_guard lock(state.mutex);
  if (const auto found = state.virtuals.find(event.at<uint64_t>(0)); found != state.virtuals.end())
    ++found->second.references;
}

// (address, bytes, offset, handle)
void mapped(Event& event) {
  if (event.status != kSuccess) return;
  const bool is_waking = sleep::is_a_pools(event.words[0]);
  uint64_t import_key = 0;
  {
    DriverState& state = DriverState::get();
    const std::lock_guard lock(state.mutex);
    const auto found = state.virtuals.find(event.words[3]);
    if (found == state.virtuals.end()) return;
    if (is_waking) block_freeing(found->second.key);  // the pool counts it already
    ++found->second.references;
    state.mappings[event.words[0]] = {event.words[1], event.words[3]};
    if (std::exchange(found->second.awaits_size, false)) import_key = found->second.key;
  }
  if (is_waking) sleep::mapped(event.words[0]);
  if (import_key != 0) block_allocated({import_key, event.words[1], Memory::kImported});
}

// The pools' sizes can be put right at once, and the driver's figure only after the call.
void settle(Event& event, const std::vector<journal::Slot>& dead) {
  for (const journal::Slot& block : dead) {
    if (event.freed) block_freed(*event.freed, true);
    event.freed = block;
  }
}

void releasing(Event& event) {
  std::vector<journal::Slot> dead;
  {
    DriverState& state = DriverState::get();
    const std::lock_guard lock(state.mutex);
    drop(state, event.words[0], dead);
  }
  settle(event, dead);
}

bool is_a_pools(DriverState& state, uint64_t address) {
  const auto mapping = state.mappings.find(address);
  Recorder* recorder = Recorder::active();
  if (mapping == state.mappings.end() || recorder == nullptr) return false;
  const auto own = state.virtuals.find(mapping->second.handle);
  const Recorder::Locked journal = recorder->journal();
  const journal::Slot* block =
      own != state.virtuals.end() ? journal->find_block(own->second.key) : nullptr;
  return block != nullptr && block->kind == journal::Kind::kPoolBlock;
}

// One call may cover several adjacent mappings, but the driver refuses a part of one.
void unmapping(Event& event) {
  std::vector<journal::Slot> dead;
  {
    DriverState& state = DriverState::get();
    const std::lock_guard lock(state.mutex);
    event.is_pools = is_a_pools(state, event.words[0]);
    const uint64_t end = event.words[0] + event.words[1];
    auto next = state.mappings.find(event.words[0]);
    for (; next != state.mappings.end() && next->first + next->second.bytes <= end;
         next = state.mappings.erase(next)) {
      drop(state, next->second.handle, dead);
    }
  }
  settle(event, dead);
}

void dropped(Event& event) {
  if (event.freed) return block_freed(*event.freed, event.status == kSuccess);
  // Its block was not known by its handle.
  if (Recorder* recorder = sleep::device() >= 0 ? Recorder::active() : nullptr) {
    const uint64_t free = driver::free_bytes(sleep::device());
    recorder->journal()->device(sleep::device()).free = free;
  }
}

// A pool that unmaps its own memory has taken it off its account.
void unmapped(Event& event) {
  if (event.status == kSuccess && event.caller != nullptr && torch::Adapter::active() != nullptr) {
    const LoadedObject* caller = ThreadState::get().objects.at(event.caller);
    if (caller != nullptr && !caller->file_name().starts_with(torch::kPoolLibrary))
      sleep::unmapped(event.words[0], event.words[1], event.is_pools);
  }
  dropped(event);
}

void addresses_freed(Event& event) {
  if (event.status == kSuccess) sleep::addresses_freed(event.words[0], event.words[1]);
}

}  // namespace

const Handler kCreateVirtual{Family::kMemory, created};
const Handler kImportVirtual{Family::kMemory, imported};
const Handler kRetainVirtual{Family::kMemory, retained};
const Handler kMapVirtual{Family::kMemory, mapped};
const Handler kReleaseVirtual{Family::kMemory, dropped, releasing};
const Handler kUnmapVirtual{Family::kMemory, unmapped, unmapping};
// Also within the cudaFree of another interposer.
const Handler kFreeAddresses{Family::kOther, addresses_freed};

}  // namespace whyoom::cuda
