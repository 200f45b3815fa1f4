// The variables in which launchers number their processes.
#pragma once

namespace whyoom::journal {

struct RankVariables {
  const char* rank;
  const char* world_size;
};

// The innermost launcher comes first: under `srun torchrun`, Slurm numbers the launchers.
constexpr RankVariables kRankVariables[] = {
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

}  // namespace whyoom::journal
