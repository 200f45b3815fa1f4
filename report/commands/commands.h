// The program's commands. Each returns its exit status, or throws UserError.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace whyoom::report {

struct RunOptions {
  std::optional<std::string> simulate;  // the card's size
  std::optional<int> devices;
  std::vector<std::string> command;
};
int run_command(const RunOptions& options);

struct ReportOptions {
  std::vector<std::string> paths;
  std::string format = "text";
  std::string output;
};
int report_command(const ReportOptions& options);

struct ExplainOptions {
  std::string path;  // `-` is standard input
  std::string format = "text";
};
int explain_command(const ExplainOptions& options);

int doctor_command();

int library_command();

// What the library starts beside a job. It prints the report when one is due.
int watch_command(const std::string& recording);

}  // namespace whyoom::report
