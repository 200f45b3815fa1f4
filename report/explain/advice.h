#pragma once

#include "report/explain/explanation.h"

namespace whyoom::report::explain {

// Fills in the causes, and what the log leaves open, from the verdict and the card.
void advise(const Event& decisive, Explanation& explanation);

// The causes of a failure on the GPU that the log's own figures support, and the futile advice.
void add_gpu_causes(const Event& decisive, Explanation& explanation);

}  // namespace whyoom::report::explain
