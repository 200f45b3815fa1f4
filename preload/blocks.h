// Driver blocks: what the allocation hooks record.
#pragma once

#include <optional>

#include "journal/writer.h"
#include "preload/scope.h"

namespace whyoom {

struct Activity;

// The thread is inside a pool whose adapter accounts for its blocks, and judges its failures.
struct PoolScope : Scope {
  static constexpr Kind kKind = Kind::kPool;
};

void block_allocated(uint64_t address, uint64_t bytes);
void block_refused(uint64_t bytes);

// A free is recorded before the real call, since another thread may be given the address as soon
// as that returns. `block_freed` follows the call, and undoes the record if the call failed.
std::optional<journal::Slot> block_freeing(uint64_t address);
void block_freed(const journal::Slot& block, bool succeeded);

// A block that a pool's library asked for is the pool's if the thread's next tensor lies in it.
// Pass zero when something else came first.
void decide_block(journal::Writer& journal, Activity& activity, uint64_t tensor_address,
                  uint8_t pool = 0);

}  // namespace whyoom
