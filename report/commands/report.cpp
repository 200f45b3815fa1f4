#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iostream>

#include "report/commands/reading.h"
#include "report/error.h"
#include "report/formats/formats.h"
#include "report/loading.h"
#include "report/verdict.h"

namespace whyoom::report {

namespace fs = std::filesystem;

int report_command(const ReportOptions& options) {
  const auto* format = std::find_if(kFormats.begin(), kFormats.end(), [&](const Format& known) {
    return known.name == options.format;
  });
  const Report report = judge(load_all(options.paths));

  std::ofstream file;
  if (!options.output.empty()) {
    for (const Process& process : report.processes) {
      std::error_code ignored;
      if (fs::equivalent(options.output, process.recording, ignored)) {
        throw UserError(fmt::format("-o {} would overwrite the recording", options.output));
      }
    }
    file.open(options.output, std::ios::binary);
  }
  std::ostream& out = options.output.empty() ? std::cout : file;
  if (out) format->write(report, out);
  if (!out.flush()) {
    throw UserError(fmt::format("cannot write {}: {}",
                                options.output.empty() ? "the report" : options.output,
                                std::strerror(errno)));
  }
  return 0;
}

}  // namespace whyoom::report
