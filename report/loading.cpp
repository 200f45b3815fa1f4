#include "report/loading.h"

#include <set>

#include "report/causes/causes.h"
#include "report/error.h"
#include "report/log.h"
#include "report/progress.h"
#include "report/recording.h"
#include "report/replay.h"

namespace whyoom::report {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostInFull = 4;

Symbolizer& shared_symbols() {
  static Symbolizer symbols;
  return symbols;
}

}  // namespace

std::vector<Process> load_all(const std::vector<std::string>& paths) {
  std::vector<std::vector<fs::path>> files_of_paths;
  size_t count = 0;
  std::error_code ignored;
  for (const std::string& path : paths) {
    files_of_paths.push_back(fs::is_directory(path, ignored) ? recordings_in(path)
                                                             : std::vector<fs::path>{path});
    count += files_of_paths.back().size();
  }
  const Detail detail = count > kMostInFull ? Detail::kOutline : Detail::kFull;
  std::vector<Process> processes;
  std::set<fs::path> seen;
  Progress progress("reading recordings", count);
  for (const std::vector<fs::path>& files : files_of_paths) {
    size_t unreadable = 0;
    for (const fs::path& file : files) {
      progress.advance();
      if (fs::exists(file, ignored) && !seen.insert(fs::canonical(file, ignored)).second) continue;
      try {
        const journal::Reader reader = Recording(file, Recording::Access::kRead).read();
        if (!reader.damage().empty()) log_warning(file.string() + ": " + reader.damage());
        processes.push_back(replay(reader, file, shared_symbols(), detail));
      } catch (const UserError& error) {
        // One broken rank does not hide the others.
        if (++unreadable == files.size()) throw;
        log_warning(error.what());
      }
    }
  }
  return processes;
}

std::shared_ptr<const Process> in_full(const Process& process) {
  if (!process.is_outline) return {std::shared_ptr<void>(), &process};
  try {
    Process whole = replay(Recording(process.recording, Recording::Access::kRead).read(),
                           process.recording, shared_symbols());
    causes::diagnose(whole);
    return std::make_shared<const Process>(std::move(whole));
  } catch (const UserError& error) {
    log_warning(error.what());  // a running rank has succeeded since, and removed it
    return {std::shared_ptr<void>(), &process};
  }
}

}  // namespace whyoom::report
