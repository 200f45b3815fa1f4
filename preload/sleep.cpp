#include "preload/sleep.h"

#include <map>
#include <vector>

#include "preload/driver.h"
#include "preload/recorder.h"

namespace whyoom::sleep {
namespace {

using journal::Kind;
using journal::Slot;

constexpr uint64_t kKeys = uint64_t{1} << 61;  // no address has this bit

// Under the journal's lock.
struct State {
  std::map<uint64_t, uint64_t> ranges;  // that have been asleep
  std::map<uint64_t, Slot> tensors;     // that are
};
std::atomic<State*> state = nullptr;
std::atomic<int> last_device = -1;

void drop_mark(journal::Writer& journal, uint64_t address) {
  if (Slot* mark = journal.find_block(kKeys | address)) journal.remove(*mark);
}

}  // namespace

void unmapped(uint64_t address, uint64_t bytes, bool is_pools) {
  Recorder* recorder = Recorder::active();
  const int device = driver::current_device().value_or(0);
  if (recorder == nullptr || !recorder->use_device(device)) return;
  const Recorder::Locked journal = recorder->journal();
  std::vector<Slot*> inside;
  journal->for_each_live_tensor([&](Slot& slot) {
    if (slot.address - address < bytes) inside.push_back(&slot);
  });
  const Slot* block = journal->find_block(address);
  if (!is_pools && inside.empty() && (block == nullptr || block->kind != Kind::kPoolBlock) &&
      (state == nullptr || !state.load()->ranges.contains(address)))
    return;
  if (state == nullptr) state = new State;
  state.load()->ranges[address] = bytes;
  last_device = inside.empty() ? device : inside[0]->device;
  for (Slot* slot : inside) {
    state.load()->tensors[slot->address] = *slot;
    journal->remove(*slot);
  }
  journal->add(Kind::kOffCard, last_device, kKeys | address, bytes, {}, 0,
               journal::Memory::kAsleep);
}

bool is_a_pools(uint64_t address) {
  Recorder* recorder = state != nullptr ? Recorder::active() : nullptr;
  if (recorder == nullptr) return false;
  const Recorder::Locked journal = recorder->journal();
  return state.load()->ranges.contains(address);
}

void mapped(uint64_t address) {
  Recorder* recorder = state != nullptr ? Recorder::active() : nullptr;
  if (recorder == nullptr) return;
  const Recorder::Locked journal = recorder->journal();
  auto& [ranges, tensors] = *state.load();
  const auto range = ranges.find(address);
  if (range == ranges.end()) return;
  drop_mark(*journal, address);
  for (auto next = tensors.lower_bound(address);
       next != tensors.end() && next->first - address < range->second; next = tensors.erase(next)) {
    const Slot& was = next->second;
    if (Slot* slot =
            journal->add(Kind::kTensor, was.device, was.address, was.bytes, was.tag, was.pool))
      std::tie(slot->step, slot->pass) = std::pair(was.step, was.pass);
  }
}

void addresses_freed(uint64_t address, uint64_t bytes) {
  Recorder* recorder = state != nullptr ? Recorder::active() : nullptr;
  if (recorder == nullptr) return;
  const Recorder::Locked journal = recorder->journal();
  auto& [ranges, tensors] = *state.load();
  for (auto next = ranges.lower_bound(address);
       next != ranges.end() && next->first - address < bytes; next = ranges.erase(next))
    drop_mark(*journal, next->first);
  tensors.erase(tensors.lower_bound(address), tensors.lower_bound(address + bytes));
}

void tensor_freed(uint64_t address) {
  if (State* own = state) own->tensors.erase(address);
}

int device() { return last_device; }

void forget_after_fork() {
  state = nullptr;
  last_device = -1;
}

}  // namespace whyoom::sleep
