#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <set>

#include "report/commands/commands.h"
#include "report/error.h"
#include "report/formats/formats.h"
#include "report/log.h"
#include "report/recording.h"
#include "report/replay.h"
#include "report/verdict.h"

namespace whyoom::report {
namespace {

namespace fs = std::filesystem;

Process load(const fs::path& path, Symbolizer& symbols) {
  const journal::Reader reader = Recording(path, Recording::Access::kRead).read();
  if (!reader.damage().empty()) log_warning(path.string() + ": " + reader.damage());
  return replay(reader, path, symbols);
}

std::vector<Process> load_all(const std::vector<std::string>& paths) {
  Symbolizer symbols;
  std::vector<Process> processes;
  std::set<fs::path> seen;
  std::error_code ignored;
  for (const std::string& path : paths) {
    const bool is_folder = fs::is_directory(path, ignored);
    const auto files = is_folder ? recordings_in(path) : std::vector<fs::path>{path};
    size_t unreadable = 0;
    for (const fs::path& file : files) {
      if (fs::exists(file, ignored) && !seen.insert(fs::canonical(file, ignored)).second) continue;
      try {
        processes.push_back(load(file, symbols));
      } catch (const UserError& error) {
        // One broken rank does not hide the others.
        if (++unreadable == files.size()) throw;
        log_warning(error.what());
      }
    }
  }
  return processes;
}

}  // namespace

int report_command(const ReportOptions& options) {
  const auto* format = std::find_if(kFormats.begin(), kFormats.end(), [&](const Format& known) {
    return known.name == options.format;
  });
  const Report report = judge(load_all(options.paths));
  const std::string text = format->render(report);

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
  if (!(out << text << std::flush)) {
    throw UserError(fmt::format("cannot write {}: {}",
                                options.output.empty() ? "the report" : options.output,
                                std::strerror(errno)));
  }
  return 0;
}

}  // namespace whyoom::report
