#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fmt/ranges.h>
#include <fstream>
#include <thread>

#include "journal/file_systems.h"
#include "journal/private_folder.h"
#include "journal/process.h"
#include "journal/unrecorded.h"
#include "report/base/error.h"
#include "report/base/log.h"
#include "report/base/sizes.h"
#include "report/base/terminal.h"
#include "report/diagnose/verdict.h"
#include "report/formats/engine.h"
#include "report/formats/phrases.h"
#include "report/launch/conclude.h"
#include "report/launch/gpus.h"
#include "report/launch/job.h"
#include "report/launch/job_environment.h"
#include "report/launch/job_sandbox.h"
#include "report/launch/keeping.h"
#include "report/load/replay.h"

namespace whyoom::report {
namespace {

// A temporary file, which a variable names to the job. With the manifest gone, a process that
// outlives the job cleans up after itself.
class Scratch {
 public:
  Scratch(const char* variable, std::string_view purpose, const char* preferred) {
    for (const char* folder :
         {preferred, static_cast<const char*>(std::getenv("TMPDIR")), "/tmp", "/dev/shm"}) {
      // Other hosts must not see it: their processes have to clean up after themselves.
      if (folder == nullptr || *folder != '/' || !journal::is_local(folder)) continue;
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

  std::vector<std::string> entries() const {
    std::ifstream file(path_);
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

// Only the watcher knows what the host's memory was, and where the job's standard error went.
void wait_for_watcher(const Recording& recording) {
  constexpr int kMostPauses = 10'000;  // 20 seconds
  for (int pause = 0; pause < kMostPauses; ++pause) {
    const journal::Header header = recording.header();
    const bool is_busy = recording.is_live() ? header.concluded == 0 && !header.succeeded() &&
                                                   journal::is_alive(header.delivery.watcher)
                                             : journal::is_watched(recording.descriptor());
    if (!is_busy) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void sum_up(std::vector<Process> processes, int status) {
  const Report report = judge(std::move(processes));
  std::vector<bool> is_told(report.processes.size());
  for (const Run& run : report.runs) {
    if (!run.first) continue;
    const Process& first = report.processes[*run.first];
    // Ranks on other hosts may have failed earlier.
    if (run.groups.back().fate != Fate::kAbsent) {
      std::fputs(("\n" + run_text(report, run)).c_str(), stderr);
    } else if (first.open_oom() == nullptr) {
      log_info(
          fmt::format("ranks on {} failed. For all ranks, run: whyoom report {}", first.host,
                      shell_quoted(std::filesystem::path(first.recording).parent_path().string())));
    }
    for (const size_t member : run.members) is_told[member] = true;
  }
  std::vector<Process> succeeded;
  for (size_t i = 0; i < report.processes.size(); ++i) {
    const Process& process = report.processes[i];
    if (process.succeeded) {
      succeeded.push_back(process);
    } else if (process.engine.name != Engine::Name::kNone && process.ooms.empty()) {
      // Its workers are ended by a signal, whatever becomes of the engine.
      if (!report.first_failure && process.engine.stage != Engine::Stage::kStarting)
        succeeded.push_back(process);
    } else if (!is_told[i] && process.ooms.empty() && !process.fault && !process.host_kill) {
      log_info(fmt::format("pid {} failed, and no failed GPU allocation was recorded. See {}",
                           process.pid, process.recording));
    }
  }
  for (const Process& process : succeeded) {
    const auto parts = process.peaks.empty() || process.rank > 0
                           ? std::vector<std::string>()
                           : engine_parts(process.engine, process.peaks[0]);
    if (!parts.empty()) log_info(fmt::format("{}", fmt::join(parts, " ")));
  }
  if (status == 0 && !succeeded.empty()) {
    if (const std::string peak = peak_text(succeeded); !peak.empty()) log_info(peak);
  }
}

// A sandboxed job's own folders are thrown away.
void make_destination(const journal::Header& header) {
  journal::make_folders(
      std::filesystem::path(journal::field_text(header.destination)).parent_path());
}

void conclude_all(const std::vector<std::string>& mirrors, FinishedJob job, bool is_sandboxed) {
  Symbolizer symbols;
  std::vector<Process> processes;
  for (const std::string& mirror : mirrors) {
    try {
      if (!std::filesystem::exists(mirror)) continue;
      Recording recording(mirror, Recording::Access::kUpdate);
      if (journal::is_running(recording.header().identity) &&
          recording.header().end == journal::End::kNone)
        continue;
      if (!recording.is_live()) wait_for_watcher(recording);
      const journal::Header header = recording.header();
      if (header.identity.pid == job.pid && header.end != journal::End::kReplaced) {
        add_ending(recording, job.status);
      }
      wait_for_watcher(recording);
      if (is_sandboxed && is_wanted(header)) make_destination(header);
      Keeper keeper(recording);
      conclude(keeper, [](std::string_view words) { fmt::print(stderr, "{}", words); });
      const journal::Reader reader = recording.read();
      keeper.put_away();
      if (is_sandboxed && !keeper.problem().empty()) log_warning(keeper.problem());
      processes.push_back(replay(reader, keeper.public_path(), symbols, Detail::kOutline));
    } catch (const std::exception& error) {
      log_warning(error.what());  // the job's status matters more
    }
  }
  sum_up(std::move(processes), job.status);
}

// The watchers in a sandbox cannot reach WHYOOM_DIR.
void copy_out_of(const JobSandbox& box, const Scratch& manifest) {
  for (const std::string& mirror : manifest.entries()) {
    try {
      Recording recording(box.path_of(mirror), Recording::Access::kUpdate);
      const journal::Header header = recording.header();
      if (header.delivery.is_shared == 0 || header.end != journal::End::kNone) continue;
      make_destination(header);
      Keeper(recording).publish();
    } catch (const UserError&) {
      continue;  // it has just ended
    }
  }
}

void warn_of_simulation(const Gpu& gpu, Permissions allowed) {
  log_warning(fmt::format(
      "the {} GPU is simulated and computes nothing: the job's results are meaningless.{}{}",
      gpu.name.empty() ? format_size(static_cast<double>(gpu.bytes)) : gpu.name,
      allowed.writes ? "" : " What it writes is thrown away.",
      allowed.network ? "" : " It has no network."));
}

// Gives the job's status, as from waitpid.
int run_and_conclude(const RunOptions& options) {
  const Permissions allowed =
      options.simulate ? options.allowed.with_variables() : Permissions{true, true};
  prepare_job_environment(options);
  std::optional<Throwaway> shared;  // with the sandbox
  if (!allowed.are_all()) shared.emplace();
  const char* folder = shared ? shared->path().c_str() : nullptr;
  // The job's processes share the simulated cards, through a file.
  std::optional<Scratch> cards;
  if (options.simulate && std::getenv("WHYOOM_SIM_STATE") == nullptr)
    cards.emplace("WHYOOM_SIM_STATE", "cards", folder);
  Scratch manifest("WHYOOM_MANIFEST", "manifest",
                   folder);  // in which its processes list their recordings
  std::optional<JobSandbox> box;
  if (shared) box.emplace(allowed, shared->path(), options.command);
  if (options.simulate) warn_of_simulation(find_gpu(*options.simulate, "--simulate"), allowed);

  const bool is_sandboxed = !allowed.writes;
  const FinishedJob job = run_job(options.command, box ? &box->sandbox() : nullptr, [&] {
    if (is_sandboxed) copy_out_of(*box, manifest);
  });
  const int status = job.status;
  std::vector<std::string> recordings = manifest.entries();
  const bool has_unrecorded = std::erase(recordings, journal::kUnrecordedEntry) != 0;
  if (box) {
    for (std::string& path : recordings) path = box->path_of(path);
  }
  conclude_all(recordings, job, is_sandboxed);
  if (has_unrecorded) log_warning(journal::kUnrecordedWarning + library_path().string());
  if (status == 0 && recordings.empty() && manifest.exists()) {
    log_info("no GPU allocation was recorded on this host.");
  }
  return status;
}

}  // namespace

int run_command(const RunOptions& options) {
  if (options.command.empty())
    throw UserError("a command is required, as in: whyoom run -- python train.py");
  return end_like(run_and_conclude(options));  // a signal runs no destructor
}

}  // namespace whyoom::report
