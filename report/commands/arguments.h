// The command line. Each group of commands declares its own options.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>

namespace whyoom::report {

struct Command {
  const CLI::App* parser;
  std::function<int()> run;  // gives the exit status, or throws UserError
};
using Commands = std::vector<Command>;

// Those that start a job, which `job` holds by the time that they run.
void add_job_commands(CLI::App& app, const std::vector<std::string>& job, Commands& commands);

// Takes the job off the end of their arguments, and returns how many are left. CLI11 must not see
// the job's: it would read one such as [1,2] as two.
int split_off_job(int argc, char** argv, std::vector<std::string>& job);

// Those that read recordings or logs.
void add_reading_commands(CLI::App& app, Commands& commands);

}  // namespace whyoom::report
