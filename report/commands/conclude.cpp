#include "report/commands/conclude.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/formats/formats.h"
#include "report/formats/phrases.h"
#include "report/log.h"
#include "report/replay.h"
#include "report/verdict.h"

namespace whyoom::report {
namespace {

class Lock {
 public:
  explicit Lock(const Recording& recording) : descriptor_(recording.descriptor()) {
    flock(descriptor_, LOCK_EX);
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { flock(descriptor_, LOCK_UN); }

 private:
  int descriptor_;
};

// In one write where possible, so that the reports of several ranks do not interleave.
void write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written <= 0) return;
    text.remove_prefix(written);
  }
}

void save_copy(const Recording& recording, std::string_view text) {
  const std::filesystem::path path =
      std::filesystem::path(recording.path()).replace_extension(".txt");
  unlink(path.c_str());  // a provisional one
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return;
  write_all(file, text);
  close(file);
}

Report analyse(const Recording& recording, const journal::Reader& reader) {
  Symbolizer symbols;
  std::vector<Process> processes;
  processes.push_back(replay(reader, recording.path(), symbols));
  return judge(std::move(processes));
}

// Returns false if this failure has been printed before.
bool report_failure(Recording& recording, const journal::Header& header, const Report& report) {
  const std::string text = render_text(report);
  save_copy(recording, text);
  const uint64_t clock = header.last_failure_clock();
  if (header.reported_clock == clock) return false;
  write_all(STDERR_FILENO, "\n" + text);
  recording.set(&journal::Header::reported_clock, clock);
  return true;
}

}  // namespace

void report_provisionally(Recording& recording) {
  const Lock lock(recording);
  const journal::Reader reader = recording.read();
  const Report report = analyse(recording, reader);
  if (report.processes[0].open_oom() != nullptr || report.processes[0].fault)
    report_failure(recording, reader.header(), report);
}

void conclude(Recording& recording) {
  const Lock lock(recording);
  const journal::Header header = recording.header();
  if (header.concluded != 0) return;
  if (header.last_failure_clock() != 0) {
    const journal::Reader reader = recording.read();
    const Report report = analyse(recording, reader);
    const Process& process = report.processes[0];
    if (process.open_oom() == nullptr && process.open_fault() == nullptr) {
      if (!process.ooms.empty()) log_info(recovered_text(process));
    } else if (!report_failure(recording, reader.header(), report)) {
      log_info(fmt::format("{} {}, so the report above is final.", process_text(process),
                           ending_text(process)));
    }
  }
  // Before the mark, which lets the job exit. `whyoom run` first needs it for the peak.
  const std::string roll(journal::field_text(header.roll));
  if (roll.empty() || access(roll.c_str(), F_OK) != 0) remove_if_unwanted(recording);
  recording.set(&journal::Header::concluded, 1U);
}

void remove_if_unwanted(const Recording& recording) {
  const journal::Header header = recording.header();
  if (!header.succeeded() || header.keep != 0 || header.reported_clock != 0) return;
  // After exec, the name may have passed to the new program's recording.
  struct stat ours {};
  struct stat named {};
  if (fstat(recording.descriptor(), &ours) == 0 && stat(recording.path().c_str(), &named) == 0 &&
      ours.st_ino == named.st_ino) {
    unlink(recording.path().c_str());
  }
}

}  // namespace whyoom::report
