#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "journal/process.h"
#include "report/commands/conclude.h"
#include "report/commands/job_environment.h"
#include "report/error.h"
#include "report/formats/phrases.h"
#include "report/log.h"
#include "report/replay.h"

namespace whyoom::report {
namespace {

// The file in which the job's processes list their recordings.
class Roll {
 public:
  Roll() {
    for (const char* folder :
         {static_cast<const char*>(std::getenv("TMPDIR")), "/tmp", "/dev/shm"}) {
      if (folder == nullptr || *folder != '/') continue;
      std::string path = std::string(folder) + "/whyoom-roll-XXXXXX";
      const int file = mkstemp(path.data());
      if (file < 0) continue;
      close(file);
      path_ = path;
      setenv("WHYOOM_ROLL", path_.c_str(), 1);
      return;
    }
  }
  Roll(const Roll&) = delete;
  Roll& operator=(const Roll&) = delete;
  ~Roll() { unlink(path_.c_str()); }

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

sigset_t signals_to_await() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    sigaddset(&set, signal);
  }
  return set;
}

// Not posix_spawn: the job has to inherit even an ignored SIGCHLD, which we cannot keep.
pid_t start_job(const std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  const sigset_t awaited = signals_to_await();
  sigset_t inherited_mask;
  sigprocmask(SIG_BLOCK, &awaited, &inherited_mask);
  const auto inherited_handler = std::signal(SIGCHLD, SIG_DFL);
  int failure[2] = {-1, -1};
  const pid_t job = pipe2(failure, O_CLOEXEC) == 0 ? fork() : -1;
  int error = errno;
  if (job == 0) {
    std::signal(SIGCHLD, inherited_handler);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    execvp(arguments[0], arguments.data());
    error = errno;
    _exit(write(failure[1], &error, sizeof error) > 0 ? 127 : 126);
  }
  close(failure[1]);
  const bool failed = job < 0 || read(failure[0], &error, sizeof error) > 0;
  close(failure[0]);
  if (failed) throw UserError(fmt::format("cannot run {}: {}", command[0], std::strerror(error)));
  std::signal(SIGPIPE, SIG_IGN);
  return job;
}

// Passes on what is sent to us. The terminal's own signals reach the job without our help.
int wait_for(pid_t job) {
  const sigset_t awaited = signals_to_await();
  int status = 0;
  while (waitpid(job, &status, WNOHANG) == 0) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&awaited, &info);
    if (signal > 0 && signal != SIGCHLD && info.si_code != SI_KERNEL && info.si_pid != job) {
      kill(job, signal);
    }
  }
  return status;
}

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
      } else if (header.last_oom() == nullptr && !recording.header().succeeded()) {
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

int end_like(int status) {
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  const int signal = WTERMSIG(status);
  const rlimit no_core{};  // ours would overwrite the job's
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  return 128 + signal;
}

}  // namespace

int run_command(const RunOptions& options) {
  if (options.command.empty())
    throw UserError("a command is required, as in: whyoom run -- python train.py");
  prepare_job_environment(options);
  Roll roll;
  const pid_t job = start_job(options.command);
  const int status = wait_for(job);
  const std::vector<std::string> recordings = roll.take();
  conclude_all(recordings, job, status);
  if (status == 0 && recordings.empty() && roll.exists()) {
    log_info("no GPU allocation was recorded.");
  }
  return end_like(status);
}

}  // namespace whyoom::report
