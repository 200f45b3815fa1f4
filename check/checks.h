// Each check runs a job twice, without and with the library, and compares our report with the
// figures that the job printed itself.
#pragma once

#include "check/child.h"

namespace whyoom::check {

enum class Result : uint8_t { kPass, kFail, kSkip };

struct Row {
  std::string name;
  Result result;
  std::string detail;
};

struct Setup {
  std::filesystem::path root;     // holds bin/ and lib/
  std::filesystem::path scratch;  // gets a folder for each check, with its recording
  Clock::time_point deadline;
  std::vector<std::string> runtimes;  // libcudart files to try

  std::string probe(std::string_view name) const { return root / "lib/whyoom-check" / name; }
};

Row check_blocks(const Setup& setup, const std::string& name,
                 const std::vector<std::string>& command);

// By the names that their probes list.
Row check_kind(const Setup& setup, const std::string& kind);
Row check_fact(const Setup& setup, const std::string& fact);

bool has_cupti(const Setup& setup);
Row check_cupti(const Setup& setup, bool is_alone);
Row check_library(const Setup& setup);
Row check_ledger(const Setup& setup);
Row check_profiler(const Setup& setup, const std::string& python);

// Sets what `whyoom fit` says of a job against what that job takes of this GPU.
Row check_fit(const Setup& setup, const std::string& python);

struct Framework {
  std::string_view name;
  std::string_view module;
  std::string_view job;
};
constexpr Framework kFrameworks[] = {
    {"PyTorch", "torch", "pytorch_job.py"},
    {"TensorFlow", "tensorflow", "tensorflow_job.py"},
    {"JAX", "jax", "jax_job.py"},
};

// Compares the figures that its job prints, and adds the runtimes that it loaded to the setup.
Row check_framework(Setup& setup, const Framework& framework, const std::string& python);

}  // namespace whyoom::check
