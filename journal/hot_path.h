// Between two tensors, the job's own code pushes ours out of the processor's caches. So a tensor
// costs what its path has to fetch again, and that path is kept short and in one piece.
#pragma once

// Takes in all that it calls, but for what is rare or `noinline`.
#define WHYOOM_HOT [[gnu::hot, gnu::flatten]]
// Is kept out of the way, and so is every branch that leads to it.
#define WHYOOM_RARE [[gnu::cold, gnu::noinline]]

namespace whyoom {

template <typename Body>
WHYOOM_RARE auto rarely(Body body) {
  return body();
}

}  // namespace whyoom
