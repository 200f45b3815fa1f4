#include "preload/pool.h"

#include <algorithm>

#include "preload/driver.h"

namespace whyoom {

bool Pool::has_changed(journal::Writer& journal, const PoolFigures& figures) const {
  const journal::PoolBytes& bytes = journal.device(device_).pool_bytes[index_];
  return bytes.reserved != figures.reserved || bytes.used == journal::kUnknown;
}

uint64_t Pool::measure_free() const {
  return device_ == journal::kHostDevice ? journal::kUnknown : driver::free_bytes(device_);
}

void Pool::update(journal::Writer& journal, const PoolFigures& figures, uint64_t free) const {
  journal::Device& device = journal.device(device_);
  journal::PoolBytes& bytes = device.pool_bytes[index_];
  device.free = free;
  device.pools[index_].limit = figures.limit;
  bytes.reserved = figures.reserved;
  if (bytes.used == journal::kUnknown) bytes.used = 0;
}

// Between failures `used` is our own sum: the pool's moves on while other threads allocate.
journal::Slot* Pool::add(journal::Writer& journal, uint64_t key, uint64_t bytes,
                         const journal::Tag& tag) const {
  remove(journal, key);
  uint64_t& used = journal.device(device_).pool_bytes[index_].used;
  used += bytes;
  journal::Slot* slot = journal.add(journal::Kind::kTensor, device_, key, bytes, tag, index_);
  if (slot == nullptr) used -= bytes;
  if (slot != nullptr && tag.role == journal::Role::kInput) journal.note_input(*slot);
  return slot;
}

void Pool::remove(journal::Writer& journal, uint64_t key) {
  if (journal::Slot* slot = journal.find_tensor(key)) {
    journal.device(slot->device).pool_bytes[slot->pool].used -= slot->bytes;
    journal.remove(*slot);
  }
}

uint64_t Pool::refuse(journal::Writer& journal, const journal::Request& request,
                      const PoolFigures& figures, bool reached_user) const {
  uint64_t& used = journal.device(device_).pool_bytes[index_].used;
  const uint64_t listed = used;
  if (figures.used != journal::kUnknown) used = std::max(listed, figures.used);
  journal::Request own = request;
  own.pool = index_;
  const uint64_t clock = journal.add_oom(device_, own, reached_user);
  used = listed;
  return clock;
}

}  // namespace whyoom
