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

struct Block {
  uint64_t key;  // its address or handle
  uint64_t bytes;
  journal::Memory memory;
  std::optional<int> device{};  // if not that of the thread's context
};

// False if it was left to a pool's adapter, or could not be recorded.
bool block_allocated(const Block& block);
// `call` is for one that asks for no memory itself.
void block_refused(const Block& block, std::string_view call = {});
void context_refused(int device, std::string_view call);
// An engine will not start. Gives the clock of the OOM that stands for that, or zero.
uint64_t start_refused();

// A free is recorded before the real call, since another thread may be given the address as soon
// as that returns. `block_freed` follows the call, and undoes the record if the call failed.
std::optional<journal::Slot> block_freeing(uint64_t key);
void block_freed(const journal::Slot& block, bool succeeded);

// A block that a pool's library asked for is the pool's if the thread's next tensor lies in it.
// Pass zero when something else came first.
void decide_block(journal::Writer& journal, Activity& activity, uint64_t tensor_address,
                  uint8_t pool = 0);

}  // namespace whyoom
