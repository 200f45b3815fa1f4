#pragma once

namespace whyoom::sim {

// PyTorch up to 2.0 links a private copy of NVIDIA's runtime into some of its libraries, which
// needs undocumented driver tables. This points each of its functions at the simulated runtime.
// As on a real GPU, its allocations then pass no preloaded cudaMalloc and show only in the driver.
void redirect_static_runtime();

}  // namespace whyoom::sim
