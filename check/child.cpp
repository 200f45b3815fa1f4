#include "check/child.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

namespace whyoom::check {
namespace {

std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

void redirect(int stream, const std::filesystem::path& path) {
  dup2(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), stream);
}

}  // namespace

Finished run_child(const std::vector<std::string>& command,
                   const std::vector<std::string>& variables, const std::filesystem::path& scratch,
                   Clock::time_point deadline) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child == 0) {
    for (const std::string& variable : variables) putenv(const_cast<char*>(variable.c_str()));
    redirect(STDOUT_FILENO, scratch / "out");
    redirect(STDERR_FILENO, scratch / "errors");
    execvp(arguments[0], arguments.data());
    std::perror(arguments[0]);
    _exit(127);
  }
  Finished finished;
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (Clock::now() > deadline) {
      // Not waited for: a process that is stuck in the driver may never go.
      kill(child, SIGKILL);
      finished.timed_out = true;
      break;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  finished.code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  finished.out = contents_of(scratch / "out");
  finished.errors = contents_of(scratch / "errors");
  return finished;
}

}  // namespace whyoom::check
