// One run of the job, on simulated cards of one size.
#pragma once

#include <algorithm>

#include "journal/reader.h"
#include "report/fit/fit.h"
#include "report/fit/pace.h"
#include "report/fit/world.h"
#include "report/launch/gpus.h"
#include "report/model/model.h"

namespace whyoom::report::fit {

constexpr int64_t kUnlimited = int64_t{2} << 40;

struct Trial {
  int64_t card = 0;
  Stop stop = Stop::kEnded;
  Horizon reached;
  int status = 0;                       // as from waitpid, if it ended
  std::optional<uint32_t> oom_in_step;  // the first that the job's own code got
  std::vector<std::shared_ptr<const journal::Reader>> recordings;
  std::vector<Process> processes;  // in outline, one for each recording
  std::string notes;               // the simulator's
  std::string survey;              // what `whyoom fix` had noted
  std::string last_output;
  journal::Engine engine{};  // as all of the job's processes have described it
  bool had_settled = false;  // at some point, after which it was only run on to see the rest

  bool is_an_engines() const { return engine.name != journal::Engine::Name::kNone; }
  bool has_run() const { return !oom_in_step && status == 0; }

  // The places of the process and of its peak that hold the most of a GPU, if any used one.
  std::optional<std::pair<size_t, size_t>> fullest() const;
  const Moment* peak() const;
  size_t cards_used() const;
};

// Null if it has none.
inline const Pool* tensorflow_pool(const Moment& moment) {
  const auto pool = std::ranges::find(moment.pools, Framework::kTensorFlow, &Pool::framework);
  return pool != moment.pools.end() ? &*pool : nullptr;
}

// We were told to stop. The job is gone by the time that this is caught.
struct Interrupted {
  int signal;
};

// How one run differs from the job as it is.
struct Setup {
  std::map<std::string, std::string> variables;
  std::map<std::filesystem::path, std::string> files;  // by absolute path; in the sandbox alone
  void (*write_surveyor)(const std::filesystem::path& folder) = nullptr;
  int cards = 0;
};

class Runner {
 public:
  // Sets this process's environment for the job. Throws UserError.
  Runner(const Options& options, const std::optional<Gpu>& gpu);

  // Says how it went, after `label`. Throws UserError or Interrupted.
  Trial run(const std::vector<std::string>& command, int64_t card, Horizon horizon,
            const std::string& label, const Setup& setup = {});
  Runner counting_from(int runs) const;

  int64_t context() const { return context_; }                   // on the simulated cards
  bool is_context_chosen() const { return is_context_chosen_; }  // by the user, and not by the card
  const World& world() const { return world_; }
  // Why the rest of the job cannot be run, if that was tried and failed.
  const std::string& obstacle() const { return obstacle_; }
  // Whether it was seen in a loop that has nothing after it.
  bool is_endless() const { return is_endless_; }
  int runs() const { return runs_; }
  // Those of the run that got furthest before an OOM, and was searched for holders.
  const std::vector<std::shared_ptr<const journal::Reader>>& searched() const { return searched_; }

 private:
  Trial run_once(const std::vector<std::string>& command, int64_t card, Horizon horizon,
                 const Setup& setup);

  Permissions allowed_;
  bool verbose_;
  int64_t context_;
  bool is_context_chosen_;
  World world_;
  bool covers_;  // whether it shortens loops, and goes on after memory has settled
  std::string obstacle_;
  std::optional<Horizon> repeats_by_;
  bool is_endless_ = false;
  int runs_ = 0;
  uint32_t searched_step_ = 0;
  std::vector<std::shared_ptr<const journal::Reader>> searched_;
};

std::string last_line_of(std::string_view output);

// Throws UserError with the end of the job's output, unless it ran or lacked only GPU memory.
void require_sound(const Trial& trial);

}  // namespace whyoom::report::fit
