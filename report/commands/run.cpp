
#include <fmt/format.h>

#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "journal/process.h"
#include "report/commands/conclude.h"
#include "report/commands/job.h"
#include "report/commands/job_environment.h"
#include "report/error.h"
#include "report/formats/phrases.h"
#include "report/log.h"
#include "report/replay.h"

namespace whyoom::report {
namespace {

// A temporary file, which a variable names to the job.
class Scratch {
 public:
  Scratch(const char* variable, std::string_view purpose) {
    for (const char* folder :
         {static_cast<const char*>(std::getenv("TMPDIR")), "/tmp", "/dev/shm"}) {
      if (folder == nullptr || *folder != '/') continue;
      std::string path = fmt::format("{}/whyoom-{}-XXXXXX", folder, purpose);
      const int file = mkstemp(path.data());
      if (file < 0) continue;
      close(file);
      path_ = path;
      setenv(variable, path_.c_str(), 1);
      return;
    }
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { unlink(path_.c_str()); }

  bool exists() const { return !path_.empty(); }

  // With the roll gone, a process that outlives the job cleans up after itself.
  std::vector<std::string> take() {
    std::ifstream file(path_);
    unlink(path_.c_str());
    std::vector<std::string> paths;
    for (std::string path; std::getline(file, path, '\0');) paths.push_back(path);
    return paths;
  }

 private:
  std::string path_;
};

// A process cannot record the signal that ends it, but its parent sees it.
void add_ending(Recording& recording, int status) {
  const bool exited = WIFEXITED(status);
  recording.set(&journal::Header::end_code, exited ? WEXITSTATUS(status) : WTERMSIG(status));
  recording.set(&journal::Header::end, exited ? journal::End::kExited : journal::End::kSignal);
}

void conclude_all(const std::vector<std::string>& paths, pid_t job, int status) {
  Symbolizer symbols;
  std::vector<Process> processes;
  for (const std::string& path : paths) {
    try {
      if (!std::filesystem::exists(path)) continue;
      Recording recording(path, Recording::Access::kUpdate);
      const journal::Header header = recording.header();
      if (header.end == journal::End::kNone && journal::is_running(header.identity)) continue;
      if (header.identity.pid == job && header.end != journal::End::kReplaced) {
        add_ending(recording, status);
      }
      conclude(recording);
      if (status == 0 && recording.header().succeeded()) {
        processes.push_back(replay(recording.read(), path, symbols));
      } else if (header.last_failure_clock() == 0 && !recording.header().succeeded()) {
        log_info(fmt::format("pid {} failed, and no failed GPU allocation was recorded. See {}",
                             header.identity.pid, path));
      }
      remove_if_unwanted(recording);
    } catch (const std::exception& error) {
      log_warning(error.what());  // the job's status matters more
    }
  }
  if (const std::string peak = peak_text(processes); !peak.empty()) log_info(peak);
}

}  // namespace

int run_command(const RunOptions& options) {
  if (options.command.empty())
    throw UserError("a command is required, as in: whyoom run -- python train.py");
  prepare_job_environment(options);
  // The job's processes share the simulated cards, through a file.
  std::optional<Scratch> cards;
  if (options.simulate && std::getenv("WHYOOM_SIM_STATE") == nullptr)
    cards.emplace("WHYOOM_SIM_STATE", "cards");
  Scratch roll("WHYOOM_ROLL", "roll");  // in which its processes list their recordings
  const auto [job, status] = run_job(options.command);
  const std::vector<std::string> recordings = roll.take();
  conclude_all(recordings, job, status);
  if (status == 0 && recordings.empty() && roll.exists()) {
    log_info("no GPU allocation was recorded.");
  }
  cards.reset();  // a signal runs no destructor
  return end_like(status);
}

}  // namespace whyoom::report
