// What takes the card and is none of the job's tensors: other processes, pools and their limits.
#include <algorithm>

#include "report/diagnose/claim.h"

namespace whyoom::report::causes {
namespace {

Parts idle_in(const Facts& facts, const Pool& pool) {
  return facts.select(
      [&](const Part& part) { return part.use == Use::kIdle && part.pool == pool.place; });
}

// What the pool could have had of the free memory, beyond what it leaves alone anyway.
Found beyond_the_limit(const Facts& facts) {
  constexpr int64_t kLeftByTensorFlow = 1600 << 20;  // on a small card
  const int64_t capacity = facts.ledger().capacity.value_or(0);
  const int64_t free = facts.ledger().free.value_or(0);
  if (!facts.pool || !facts.pool->limit || !facts.oom.moment.gpu || free == 0) return {};
  const int64_t left = facts.is(Framework::kJax)
                           ? scaled(capacity, 0.05)
                           : std::max(kLeftByTensorFlow, scaled(capacity, 0.08));
  const int64_t limit = *facts.pool->limit;
  const int64_t gain = facts.pool->reserved.value_or(limit) + free - left - limit;
  if (!facts.is_share_of_card(gain, 0.1) || gain < facts.shortfall) return {};
  return Claim{.parts = facts.in(Use::kFree),
               .portion = std::min(static_cast<double>(gain) / static_cast<double>(free), 1.0),
               .figure = limit};
}

bool has_default_limit(const Facts& facts) {
  return facts.is(Framework::kJax) && !facts.setting("XLA_PYTHON_CLIENT_MEM_FRACTION") &&
         !facts.setting("XLA_CLIENT_MEM_FRACTION");
}

// JAX may take more than it preallocated, but no request can lie across the two.
bool outgrew_its_first_block(const Facts& facts) {
  return facts.is(Framework::kJax) && facts.pool && facts.jax_allocator() == "bfc" &&
         facts.shortfall == 0 && facts.idle < facts.request &&
         facts.is_share_of_card(facts.live + facts.idle, 0.7);
}

bool was_refused_free_memory(const Facts& facts) {
  constexpr int64_t kRounding = 20 << 20;  // the most that PyTorch adds to a request
  return facts.is(Framework::kPyTorch) && facts.pool && facts.oom.moment.gpu &&
         facts.request != 0 && facts.ledger().free >= facts.request + kRounding &&
         (!facts.is_from_log || facts.pool->limit);
}

bool would_release_do(const Facts& facts) {
  return facts.oom.unreleased != 0 &&
         facts.oom.unreleased + facts.ledger().free.value_or(0) >= facts.request;
}

// With fewer cards than ranks, the sharing is meant.
bool has_a_card_for_each_rank(const Facts& facts) {
  return facts.device_count >
         std::ranges::count_if(facts.oom.moment.neighbours,
                               [](const Neighbour& one) { return one.rank.has_value(); });
}

}  // namespace

Found other_ranks(const Facts& facts) {
  return has_a_card_for_each_rank(facts) ? Found(Claim{facts.in(Use::kOtherRanks)}) : Found();
}

Found strangers(const Facts& facts) {
  // JAX's limit is a share of the whole card, whoever else is on it.
  const bool is_at_its_own_limit = facts.is(Framework::kJax) && facts.pool && facts.pool->limit &&
                                   facts.pool->reserved >= facts.pool->limit;
  if (is_at_its_own_limit || was_refused_free_memory(facts)) return {};
  return Claim{facts.in(Use::kStrangers)};
}

Found second_pool(const Facts& facts) {
  for (const Pool& other : facts.oom.moment.pools) {
    if (facts.pool && other.framework != facts.framework && other.framework != Framework::kDriver &&
        other.used && *other.used * 2 < other.reserved)
      return Claim{idle_in(facts, other)};
  }
  return {};
}

Found preallocated(const Facts& facts) {
  for (const Pool& pool : facts.oom.moment.pools) {
    // Only the pools that preallocate have a limit.
    if (facts.pool || !facts.has_failed() || !pool.limit || !pool.reserved || !pool.used ||
        pool.framework == Framework::kPyTorch)
      continue;
    const bool grows = pool.framework == Framework::kJax
                           ? !facts.jax_preallocates()
                           : facts.setting("TF_FORCE_GPU_ALLOW_GROWTH") == "true";
    if (!grows && facts.is_share_of_card(*pool.reserved, 0.6)) return Claim{idle_in(facts, pool)};
  }
  return {};
}

Found behind_the_cache(const Facts& facts) {
  if (facts.pool || !facts.has_failed() || facts.oom.is_refusal) return {};
  if (facts.is_from_log) {
    // It gives no figure of the pool, so the library's request has to stand for it.
    const bool is_a_librarys = facts.oom.request.origin.library && facts.asked() != nullptr;
    return is_a_librarys && !preallocated(facts) ? Found(Claim{{facts.asked()}}) : Found();
  }
  const Parts idle = facts.in(Use::kIdle);
  const bool would_do = facts.request != 0 ? bytes_of(idle) >= facts.shortfall
                                           : facts.is_share_of_card(bytes_of(idle), 0.05);
  return facts.is(Framework::kPyTorch) && would_do ? Found(Claim{idle}) : Found();
}

Found foreign_blocks(const Facts& facts) {
  if (facts.is(Framework::kNone) || !facts.ledger().tensors) return {};
  return Claim{facts.select([](const Part& part) {
    return part.use == Use::kBlocks && !part.is_request && part.role() != Role::kWorkspace;
  })};
}

// A log may show only that much of the card is neither free nor the pool's.
Found not_the_pools(const Facts& facts) {
  constexpr int64_t kMoreThanAContext = 1100 << 20;
  if (!facts.is_from_log || !facts.ledger().free || !facts.ledger().pool_unused) return {};
  const Parts parts = facts.select([](const Part& part) {
    return !part.is_request && (part.use == Use::kContext || part.use == Use::kUnexplained);
  });
  const bool is_told = facts.is_share_of_card(
      facts.bytes_in(Use::kStrangers) + facts.bytes_in(Use::kOtherRanks), 0.1);
  return !is_told && bytes_of(parts) >= kMoreThanAContext &&
                 facts.is_share_of_card(bytes_of(parts), 0.18)
             ? Found(Claim{parts})
             : Found();
}

Found chosen_cap(const Facts& facts) {
  if (facts.engine.name != Engine::Name::kNone) return {};  // it sets one itself
  if (was_refused_free_memory(facts)) {
    return Claim{.parts = facts.in(Use::kFree),
                 .figure = facts.pool->limit.value_or(facts.live + facts.idle)};
  }
  return facts.is(Framework::kPyTorch) || has_default_limit(facts) ? Found()
                                                                   : beyond_the_limit(facts);
}

Found default_cap(const Facts& facts) {
  if (!has_default_limit(facts)) return {};
  if (!outgrew_its_first_block(facts)) return beyond_the_limit(facts);
  return Claim{.parts = facts.in(Use::kFree), .figure = facts.live + facts.idle};
}

Found unreleased(const Facts& facts) {
  if (!facts.pool || facts.request == 0 || was_refused_free_memory(facts) ||
      !would_release_do(facts))
    return {};
  const Parts idle = idle_in(facts, *facts.pool);
  return Claim{.parts = idle,
               .portion = std::min(static_cast<double>(facts.oom.unreleased) /
                                       static_cast<double>(std::max<int64_t>(bytes_of(idle), 1)),
                                   1.0)};
}

Found holes(const Facts& facts) {
  // A piece that fits and was not used belongs to another stream, or to a CUDA graph.
  if (!facts.pool || facts.request == 0 || facts.shortfall > 0 || was_refused_free_memory(facts) ||
      outgrew_its_first_block(facts) || would_release_do(facts) ||
      facts.oom.largest_hole >= facts.request || facts.oom.request.role == Role::kWorkspace)
    return {};
  return Claim{idle_in(facts, *facts.pool)};
}

}  // namespace whyoom::report::causes
