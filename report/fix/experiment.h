// Runs variants of the job, and says what each needed or how it failed.
#pragma once

#include "report/fit/growth.h"
#include "report/fix/offer.h"

namespace whyoom::report::fix {

// The bytes of a peak, by what would shrink them.
struct Profile {
  int64_t weights = 0;
  int64_t gradients = 0;
  int64_t optimizer = 0;
  int64_t fresh = 0;  // made in that step
  int64_t old = 0;
  std::optional<bool> is_in_inference;  // known of PyTorch alone
};

struct Failure {
  std::vector<Cause> causes;
  int64_t room = 0;        // that the job had on that card
  int64_t beyond_cap = 0;  // that JAX would have with nine tenths of it
  Json described;          // for whyoom_fix
};

struct Outcome {
  bool has_run = false;
  std::optional<Failure> failure;  // if memory ran out
  std::string problem;             // else
  int64_t need = 0;                // at the peak, or at the failure; without the context
  int64_t reserved = 0;            // zero where the pool's size is not the job's doing
  int64_t buffers = 0;             // that a real card would also hold
  Profile profile;
  std::optional<fit::Growth> growth;
  uint32_t steps = 0;
  bool is_open_ended = false;  // the job was stopped, or its loops were shortened
  std::string not_run;
  Words doubts;
  journal::Engine engine{};
  std::vector<Json> notes;  // with the lines that the files have unpatched

  // The last of that kind, or an empty object.
  const Json& note(std::string_view kind) const;
};

class Experiments {
 public:
  // Throws UserError.
  Experiments(const fit::Options& options, const Gpu& gpu);

  // On an unlimited card, with whyoom_fix watching. All throw UserError or Interrupted.
  const Outcome& measure(const Plan& plan);
  // As the user would run it. With `steps`, no loop is shortened.
  Outcome run(const Plan& plan, int64_t card, uint32_t steps = 0);
  // What whyoom_fix offers, after all that has been seen; or only for one flag of an engine.
  std::vector<Offer> offers(const Json& flag = {}) const;

  bool is_measured(const Plan& plan) const { return measured_.contains(key_of(plan)); }
  int runs() const { return runs_; }
  int64_t context() const { return runner_.context(); }

 private:
  static Plan key_of(Plan plan);
  Outcome outcome_of(const Plan& plan, int64_t card, fit::Horizon horizon, bool is_watched);

  fit::Options options_;
  int64_t card_;
  bool has_bfloat16_;
  fit::Runner runner_;  // as the unchanged job has left it
  std::map<Plan, Outcome> measured_;
  Json notes_ = Json::array();
  Json failures_ = Json::array();
  bool ends_ = false;  // the unchanged job did, so every variant has to
  int runs_ = 0;
};

}  // namespace whyoom::report::fix
