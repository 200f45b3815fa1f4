// The commands that read recordings or logs.
#pragma once

#include <string>
#include <vector>

namespace whyoom::report {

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

}  // namespace whyoom::report
