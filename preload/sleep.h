// Memory that was unmapped under its pool, as vLLM's sleep mode and torch_memory_saver do.
// PyTorch goes on counting its tensors, but the card does not hold them.
#pragma once

#include <cstdint>

namespace whyoom::sleep {

// `is_pools` if the range is known to be a pool's block. It also is if a tensor lies in it.
void unmapped(uint64_t address, uint64_t bytes, bool is_pools);
// Whether a pool has had this range, so that memory which is mapped there is the pool's.
bool is_a_pools(uint64_t address);
void mapped(uint64_t address);
void addresses_freed(uint64_t address, uint64_t bytes);
// Under the journal's lock, unlike the others.
void tensor_freed(uint64_t address);

// The device that last had memory unmapped so, or a negative number.
int device();
void forget_after_fork();

}  // namespace whyoom::sleep
