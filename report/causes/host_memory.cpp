// What was refused is the host's memory.
#include "report/causes/causes.h"

namespace whyoom::report::causes {

Verdict host_memory(const Case& seen) {
  if (seen.moment.gpu) return std::nullopt;
  constexpr auto kUseless = "A GPU with more memory.";
  if (seen.pool == nullptr) {
    return Finding{
        {{},
         fmt::format("The host could not pin {}. This process had pinned {} before.",
                     size_text(seen.request), size_text(seen.moment.pinned.bytes)),
         {{.text = fmt::format("Pin less at {}, as with pin_memory=False or less offloading",
                               line_of(seen.oom.request.origin)),
           .changes_results = false},
          {"Ask the scheduler for more host memory: --mem in Slurm, -M in LSF"}},
         kUseless}};
  }
  const std::string name = seen.pool->name.value_or("pool");
  const char* variable = name == "mklcpu"                         ? "TF_MKL_ALLOC_MAX_BYTES"
                         : name.find("host") != std::string::npos ? "TF_GPU_HOST_MEM_LIMIT_IN_MB"
                                                                  : "TF_CPU_BFC_MEM_LIMIT_IN_MB";
  return Finding{{{},
                  fmt::format("It is host memory: TensorFlow's {} has a limit of {}.", name,
                              size_text(seen.pool->limit.value_or(seen.room))),
                  {{.text = fmt::format("Raise {}: the job needs at least {}", variable,
                                        size_text(seen.live + seen.request)),
                    .changes_results = false}},
                  kUseless}};
}

}  // namespace whyoom::report::causes
