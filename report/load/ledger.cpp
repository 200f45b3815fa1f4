#include "report/load/ledger.h"

#include <fmt/format.h>

#include "report/base/sizes.h"
#include "report/load/gaps.h"
#include "report/load/origins.h"

namespace whyoom::report {
namespace {

using journal::Sight;

Bytes known(uint64_t bytes) {
  return bytes == journal::kUnknown ? std::nullopt : Bytes(static_cast<int64_t>(bytes));
}

// Unknown if any pool's figure is, or if there is no pool.
Bytes sum_of(const std::vector<Pool>& pools, Bytes Pool::*figure) {
  Bytes sum;
  for (const Pool& pool : pools) {
    if (!(pool.*figure)) return std::nullopt;
    sum = sum.value_or(0) + *(pool.*figure);
  }
  return sum;
}

std::vector<Pool> pools_at(const journal::Reader& reader, const journal::Moment& at) {
  std::vector<Pool> found;
  for (int i = 0; i < journal::kMaxPools; ++i) {
    const journal::Pool& pool = reader.header().devices[at.device].pools[i];
    const auto [reserved, used] = at.pool_bytes[i];
    // A pool with no figures yet began after this moment.
    if (pool.framework == journal::Framework::kNone || !(known(reserved) || known(used))) continue;
    found.push_back({pool.framework, Text(reader.text(pool.name)), known(reserved), known(used),
                     known(pool.limit), i});
  }
  return found;
}

void add_survey(const journal::Survey& survey, Moment& moment) {
  Ledger& rows = moment.ledger;
  if (!rows.capacity) rows.capacity = known(survey.capacity);
  if (!rows.free) rows.free = known(survey.free);
  if (survey.sight == Sight::kOwnProcessHidden) {
    moment.coverage.missing.push_back(
        fmt::format("this process is not among the {} that NVML lists on the card, as happens in a "
                    "container, so no share is put down to any of them",
                    survey.other_count));
  } else if (survey.sight == Sight::kSizesHidden) {
    moment.coverage.missing.emplace_back("NVML does not say here what each process uses");
  }
  if (survey.sight != Sight::kClear) return;
  rows.context = known(survey.context);
  rows.other_processes = known(survey.others);
  moment.neighbour_count = survey.other_count;
  for (const journal::Neighbour& neighbour : survey.largest) {
    const std::string_view name = journal::field_text(neighbour.name);
    if (neighbour.pid != 0)
      moment.neighbours.push_back(
          {neighbour.pid, name.empty() ? std::nullopt : Text(name), known(neighbour.bytes),
           neighbour.rank >= 0 ? std::optional(neighbour.rank) : std::nullopt});
  }
}

// PyTorch's figures include it, unless the pool has reported nothing since.
void leave_out_sleep(Moment& moment, int64_t tensors) {
  for (Pool& pool : moment.pools) {
    if (pool.framework != Framework::kPyTorch || !pool.reserved) continue;
    pool.used = tensors;
    pool.reserved = *pool.reserved >= moment.asleep + tensors ? *pool.reserved - moment.asleep
                                                              : std::max(*pool.reserved, tensors);
  }
}

// A pool can pass the card, into host memory, but then its own count says so too.
bool are_possible(const Moment& moment, Bytes counted) {
  const Ledger& rows = moment.ledger;
  if (!moment.gpu || !rows.capacity) return true;
  const int64_t most = *rows.capacity + *rows.capacity / 100;
  return rows.free.value_or(0) <= most &&
         rows.tensors.value_or(0) <= std::max(most, counted.value_or(0)) &&
         counted.value_or(0) <= 16 * most && rows.pool_unused.value_or(0) <= 16 * most &&
         rows.outside_pool.value_or(0) <= 2 * most && rows.other_processes.value_or(0) <= most;
}

}  // namespace

void settle_accounts(const journal::Reader& reader, const journal::Moment& at,
                     const journal::Survey* survey, Moment& moment) {
  const journal::Header& header = reader.header();
  moment.pools = pools_at(reader, at);

  int64_t tensors = 0;
  int64_t blocks = 0;
  for (const Allocation& allocation : moment.allocations)
    (allocation.is_tensor() ? tensors : blocks) += allocation.bytes;
  if (moment.asleep > 0) leave_out_sleep(moment, tensors);
  // What is in use in the driver's pools is listed as blocks, or counted by a framework as well.
  std::vector<Pool> frameworks = moment.pools;
  std::erase_if(frameworks, [](const Pool& pool) { return pool.framework == Framework::kDriver; });

  Ledger& rows = moment.ledger;
  rows.capacity = known(header.devices[at.device].capacity);
  rows.free = known(at.free);
  rows.limit = sum_of(frameworks, &Pool::limit);
  rows.outside_pool = blocks;
  if (!frameworks.empty() || !hides_a_pool(header.gaps)) rows.tensors = tensors;
  if (!moment.pools.empty() || rows.tensors) rows.pool_unused = 0;
  for (const Pool& pool : moment.pools) {
    if (pool.reserved && pool.used) *rows.pool_unused += *pool.reserved - *pool.used;
  }
  // On the host, the pools' limits stand in for a card.
  if (!moment.gpu && rows.limit) {
    rows.capacity = rows.limit;
    if (const Bytes reserved = sum_of(frameworks, &Pool::reserved))
      rows.free = *rows.limit - *reserved;
  }
  if (survey != nullptr) add_survey(*survey, moment);
  if (rows.capacity) {
    rows.unexplained = *rows.capacity - tensors - blocks;
    for (const Bytes row : {rows.free, rows.pool_unused, rows.context, rows.other_processes})
      *rows.unexplained -= row.value_or(0);
  }
  if (!are_possible(moment, sum_of(frameworks, &Pool::used))) {
    moment.coverage.integrity = Integrity::kDamaged;
    moment.coverage.missing.emplace_back("the recording's sizes are impossible for this card");
  }
  if (const int64_t unseen = sum_of(frameworks, &Pool::used).value_or(0) - tensors; unseen > 0) {
    moment.coverage.missing.push_back(
        fmt::format("the framework counts {} of tensors that are not listed",
                    format_size(static_cast<double>(unseen))));
  }
}

}  // namespace whyoom::report
