// Runs a program to its end, or to a deadline, and keeps what it printed.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

namespace whyoom::check {

using Clock = std::chrono::steady_clock;

struct Finished {
  int code = 0;  // 128 plus the signal, if one ended it
  bool timed_out = false;
  std::string out;
  std::string errors;
};

// `variables` are NAME=VALUE, on top of our own environment. `scratch` is an existing folder.
Finished run_child(const std::vector<std::string>& command,
                   const std::vector<std::string>& variables, const std::filesystem::path& scratch,
                   Clock::time_point deadline);

}  // namespace whyoom::check
