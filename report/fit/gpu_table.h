#pragma once

namespace whyoom::report::fit {

// The text of gpus.txt, which the build embeds.
const char* gpu_table();

}  // namespace whyoom::report::fit
