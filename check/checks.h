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

// Adds the runtimes that PyTorch loaded to the setup.
Row check_pytorch(Setup& setup, const std::string& python);

}  // namespace whyoom::check
