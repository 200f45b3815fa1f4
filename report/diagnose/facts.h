// What was observed of a failure, with every byte of the card in one class. A recording gives all
// of it, and a log a little.
#pragma once

#include <functional>

#include "report/diagnose/origins.h"
#include "report/model/engine.h"
#include "report/model/lines.h"
#include "report/model/versions.h"

namespace whyoom::report {

enum class Use : uint8_t {
  // The model's state.
  kWeights,
  kGradients,
  kBuckets,
  kOptimizer,
  // Other tensors.
  kFresh,  // made in this step
  kOld,    // in an earlier one
  kScratch,
  kCache,     // an engine's, which it sizes to the card
  kUnlisted,  // the pool counts them, and nothing else is known
  // The ledger's other rows.
  kBlocks,
  kIdle,
  kContext,
  kOtherRanks,
  kStrangers,
  kUnexplained,
  kFree,
};

// Bytes that are alike in all that was observed of them.
struct Part {
  Use use = Use::kUnexplained;
  std::shared_ptr<const Allocation> group;  // never null; a ledger's row has a blank one
  Birth birth{};                            // with this part's bytes and count
  bool is_request = false;                  // refused, so it is on top of the ledger
  int64_t due = 0;                          // what more of this kind the job would go on to make
  int pool = -1;                            // the place of the pool that is idle

  int64_t bytes() const { return birth.bytes; }
  const Origin& origin() const { return group->origin; }
  Role role() const { return group->role; }
  bool is_state() const { return use <= Use::kOptimizer; }
  bool is_data() const { return use == Use::kFresh || use == Use::kOld; }
};
using Parts = std::vector<const Part*>;
using Test = std::function<bool(const Part&)>;

int64_t bytes_of(const Parts& parts);
int64_t due_of(const Parts& parts);
int64_t count_of(const Parts& parts);
// Of the group that has the most bytes among them. Null if there is none.
const Part* largest_of(const Parts& parts);
int64_t scaled(int64_t bytes, double factor);

struct Facts {
  // As observed.
  Oom oom;                                 // without a failure, its request is empty
  Framework framework = Framework::kNone;  // of the pool that refused, or else of the fullest
  std::map<std::string, std::string> settings;
  Versions versions;
  uint32_t device_count = 0;
  std::vector<uint32_t> failed_passes;    // earlier calls of a model that ran out of memory
  std::vector<journal::Sample> timeline;  // of this device, up to the failure
  bool is_from_log = false;
  bool is_from_snapshot() const { return oom.moment.traced_step != 0; }
  Engine engine{};
  Engine::Refusal refusal() const {
    return oom.is_refusal ? engine.refusal : Engine::Refusal::kNone;
  }

  // As `classify` works it out. But for the request, the parts sum to the ledger.
  std::vector<Part> parts;
  Lines lines;
  std::optional<Pool> pool;  // that refused, if one did
  uint32_t step = 0;
  int64_t request = 0;
  int64_t live = 0;
  int64_t idle = 0;       // in the pool that refused
  int64_t room = 0;       // the most that this process, or that pool, could have had
  int64_t whole = 0;      // what a share is of: the card, or the pool's limit if that is far less
  int64_t shortfall = 0;  // for the request
  int64_t missing = 0;    // from a recording that is not whole
  std::optional<int64_t> batch;
  int64_t vocabulary = 0;
  bool is_tuning = false;  // kernels were being tried out, on buffers as large as the activations

  // As `foresee` does.
  int64_t need = 0;          // for a whole step, once the optimizer has its state
  int64_t least_need = 0;    // the part of that which is certain
  int64_t logits_due = 0;    // within the parts' dues
  int64_t forward_peak = 0;  // the most that activations took in this step or the last

  const Ledger& ledger() const { return oom.moment.ledger; }
  const journal::Loop& loop() const { return oom.loop; }
  bool is(Framework which) const { return framework == which; }
  bool has_failed() const { return oom.request.origin.stack != nullptr; }
  bool is_share(int64_t bytes, double share) const {
    return room > 0 && bytes >= scaled(room, share);
  }
  bool is_share_of_card(int64_t bytes, double share) const {
    return ledger().capacity && bytes >= scaled(*ledger().capacity, share);
  }

  Parts select(const Test& test) const;
  Parts in(Use use) const;
  int64_t bytes_in(Use use) const { return bytes_of(in(use)); }
  // The request, unless it is unknown or has been opened into a program's values.
  const Part* asked() const;
  // Null if none was found. Of several parts, the one that keeps the most, if that is much of them.
  const Holding* holding_of(const Part& part) const;
  const Holding* holding_of(const Parts& some) const;
  bool is_held(const Part& part, Through through) const;
  bool any_mentions(Words words) const;
  bool is_training() const;

  Text setting(const std::string& name) const;
  // As JAX reads its variables. Only `bfc`, the default, and `cuda_async` keep a pool.
  std::string jax_allocator() const;
  bool jax_preallocates() const;
  // An unknown version counts as new.
  bool is_at_least(std::string_view package, Version version) const;
};

// Fills in the parts and the sums, from what was observed.
void classify(Facts& facts);
// Fills in what is due, and what the step needs.
void foresee(Facts& facts);

// Classified and foreseen. `oom` may have only its moment.
Facts facts_of(const Process& process, const Oom& oom);

}  // namespace whyoom::report
