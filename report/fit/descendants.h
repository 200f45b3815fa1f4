// Ends all that a job started. Launchers put their ranks in sessions of their own, so no signal to
// a group would do.
#pragma once

#include <sys/types.h>

#include <set>

namespace whyoom::report::fit {

// Kills every process that was started below this one during its life.
class Descendants {
 public:
  Descendants();
  Descendants(const Descendants&) = delete;
  Descendants& operator=(const Descendants&) = delete;
  ~Descendants();

 private:
  std::set<pid_t> earlier_;  // a shell may have left us some
};

}  // namespace whyoom::report::fit
