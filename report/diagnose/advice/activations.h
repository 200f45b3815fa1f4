// The two remedies for activations that need arithmetic.
#pragma once

#include "report/diagnose/advice/remedy.h"

namespace whyoom::report {

// Recomputes the run of like blocks that holds the most.
Offer checkpointing(const Case& it);

// The largest power of two that fits, with checkpointing too where a batch of one would not.
// In the words of the job's library.
std::string batch_text(const Case& it, int64_t from, int64_t to);
Offer smaller_batch(const Case& it);

}  // namespace whyoom::report
