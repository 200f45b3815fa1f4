// A cause claims the bytes that its fix would remove or shrink.
#pragma once

#include "report/diagnose/facts.h"

// X(function, enumerator, cause, nature): the signs of the causes. Where two claim a byte, it
// counts for the earlier, which is the more specific.
#define WHYOOM_SIGNS(X)                                      \
  X(other_ranks, kOtherRanks, kWrongDevice, kWaste)          \
  X(strangers, kStrangers, kOtherProcess, kWaste)            \
  X(engine_cache, kEngineCache, kKvCache, kPeak)             \
  X(second_pool, kSecondPool, kTwoFrameworks, kWaste)        \
  X(preallocated, kPreallocated, kPreallocation, kWaste)     \
  X(behind_the_cache, kBehindTheCache, kOutsidePool, kWaste) \
  X(foreign_blocks, kForeignBlocks, kOutsidePool, kWaste)    \
  X(not_the_pools, kNotThePools, kOutsidePool, kWaste)       \
  X(chosen_cap, kChosenCap, kMemoryCap, kWaste)              \
  X(default_cap, kDefaultCap, kMemoryCap, kNeed)             \
  X(unreleased, kUnreleased, kOutsidePool, kWaste)           \
  X(holes, kHoles, kFragmentation, kWaste)                   \
  X(garbage, kGarbage, kReferenceCycle, kWaste)              \
  X(failed_call, kFailedCall, kHeldByException, kWaste)      \
  X(unused_graph, kUnusedGraph, kEvalWithGrad, kWaste)       \
  X(piling_graphs, kPilingGraphs, kKeptGraphs, kWaste)       \
  X(unbroken_graph, kUnbrokenGraph, kKeptGraphs, kWaste)     \
  X(last_graph, kLastGraph, kKeptGraphs, kWaste)             \
  X(keys_and_values, kKeysAndValues, kKvCache, kPeak)        \
  X(earlier_models, kEarlierModels, kStaleModels, kWaste)    \
  X(piling_tensors, kPilingTensors, kGrowingTensors, kWaste) \
  X(growing_tensor, kGrowingTensor, kGrowingTensors, kWaste) \
  X(checkpoint, kCheckpoint, kCheckpointOnGpu, kWaste)       \
  X(copied_data, kCopiedData, kDatasetOnGpu, kWaste)         \
  X(stored_results, kStoredResults, kDatasetOnGpu, kNeed)    \
  X(unfreed_line, kUnfreedLine, kGrowingTensors, kWaste)     \
  X(upcast, kUpcast, kWeights, kWaste)                       \
  X(undonated, kUndonated, kOptimizerState, kWaste)          \
  X(scratch, kScratch, kWorkspace, kPeak)                    \
  X(outlier, kOutlier, kOutlierBatch, kPeak)                 \
  X(huge_request, kHugeRequest, kHugeTensor, kPeak)          \
  X(logits, kLogits, kOneLayer, kPeak)                       \
  X(large_layer, kLargeLayer, kOneLayer, kPeak)              \
  X(trained_state, kTrainedState, kOptimizerState, kState)   \
  X(bare_weights, kBareWeights, kWeights, kState)            \
  X(activations, kActivations, kActivations, kNeed)

namespace whyoom::report {

#define WHYOOM_SIGN(function, name, ...) name,
enum class Sign : uint8_t { WHYOOM_SIGNS(WHYOOM_SIGN) };

enum class Nature : uint8_t {
  kWaste,  // the job does not need it
  kPeak,   // it does, and one thing stands out
  kNeed,
  kState,  // a need that is the same in every step
};

CauseId cause_of(Sign sign);
Nature nature_of(Sign sign);

// Tensors that were made in a row of steps, or of calls of a model.
struct Growth {
  uint32_t first_step = 0;
  uint32_t last_step = 0;
  bool is_by_step = true;
  int64_t each = 0;
};

struct Claim {
  Parts parts;
  double portion = 1;             // of each
  int64_t more = 0;               // due, beyond the parts' own
  const Part* example = nullptr;  // to name; the largest, unless the cause picks another
  int64_t figure = 0;             // a count or size that is its evidence
  std::optional<Growth> growth{};
  Sign sign = Sign::kActivations;

  int64_t bytes() const { return scaled(bytes_of(parts), portion); }
  int64_t due() const { return scaled(due_of(parts), portion) + more; }
  int64_t in_all() const { return bytes() + due(); }
  const Origin& origin() const { return example->origin(); }
};
using Found = std::optional<Claim>;

namespace causes {
#define WHYOOM_DECLARE(function, ...) Found function(const Facts& facts);
WHYOOM_SIGNS(WHYOOM_DECLARE)
}  // namespace causes

// In the order of the signs.
std::vector<Claim> claims_on(const Facts& facts);

}  // namespace whyoom::report
