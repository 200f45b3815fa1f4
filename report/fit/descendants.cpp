#include "report/fit/descendants.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace whyoom::report::fit {
namespace {

std::set<pid_t> children() {
  std::set<pid_t> found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    const auto pid = static_cast<pid_t>(std::strtol(entry->path().filename().c_str(), nullptr, 10));
    std::string stat;
    if (pid <= 0 || !std::getline(std::ifstream(entry->path() / "stat"), stat)) continue;
    char state = 0;
    pid_t parent = 0;
    std::istringstream(stat.substr(stat.rfind(')') + 1)) >> state >> parent;
    if (parent == getpid()) found.insert(pid);
  }
  return found;
}

}  // namespace

Descendants::Descendants() : earlier_(children()) { prctl(PR_SET_CHILD_SUBREAPER, 1); }

// Each round makes the next generation our children, whose pids cannot pass to another process.
Descendants::~Descendants() {
  for (bool any = true; any;) {
    std::set<pid_t> ours = children();
    std::erase_if(ours,
                  [&](pid_t pid) { return earlier_.contains(pid) || kill(pid, SIGKILL) != 0; });
    for (const pid_t pid : ours) waitpid(pid, nullptr, __WALL);
    any = !ours.empty();
  }
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

}  // namespace whyoom::report::fit
