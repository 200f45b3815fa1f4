#include "report/explain/card.h"

#include <algorithm>

namespace whyoom::report::explain {
namespace {

// In a container PyTorch does not recognise its own process, and lists it among the others. It is
// then the smallest that could hold the pool, unless that is implausibly large and the card has
// enough unlisted use to hold the pool instead.
Bytes take_own_process(Card& card) {
  const Bytes pool = card.pool();
  const Bytes outside = card.outside();
  if (!pool || !outside) return std::nullopt;
  const int64_t rounding = *pool / 100;
  const auto own = std::find_if(card.neighbours.rbegin(), card.neighbours.rend(),
                                [&](const auto& other) { return other.bytes >= *pool - rounding; });
  if (own == card.neighbours.rend()) return std::nullopt;
  int64_t listed = 0;
  for (const ListedProcess& process : card.neighbours) listed += process.bytes;
  const int64_t bytes = own->bytes;
  if (bytes - *pool > 2 * kOrdinaryContext && *outside >= listed) return std::nullopt;
  card.neighbours.erase(own.base() - 1);
  return bytes;
}

void add_processes(const Snapshot& snapshot, Card& card) {
  card.neighbours = snapshot.processes;
  std::ranges::stable_sort(card.neighbours, std::greater(), &ListedProcess::bytes);
  Bytes own = snapshot.figures.value(Field::kOwn);
  if (!own) own = take_own_process(card);
  const Bytes pool = card.pool();
  if (!pool) card.neighbours.clear();
  if (own && pool) card.ledger.outside_pool = std::max<int64_t>(*own - *pool, 0);
  for (const ListedProcess& process : card.neighbours) {
    card.ledger.other_processes = card.ledger.other_processes.value_or(0) + process.bytes;
  }
}

}  // namespace

Card card_at(const Event& event, const Figures& facts) {
  Card card;
  const auto read = [&](const Figures& figures, Field field) {
    const std::optional<Figure>& figure = figures[field];
    card.is_approximate = card.is_approximate || (figure && figure->slack > 0);
    return figures.value(field);
  };
  const Figures& figures = event.snapshot.figures;
  Ledger& ledger = card.ledger;
  ledger.capacity = read(figures, Field::kCapacity);
  ledger.free = read(figures, Field::kFree);
  ledger.limit = read(figures, Field::kLimit);
  ledger.tensors = read(figures, Field::kTensors);
  if (!ledger.tensors) ledger.tensors = read(figures, Field::kInUse);
  ledger.pool_unused = read(figures, Field::kIdle);
  Bytes reserved = read(figures, Field::kReserved);
  if (!reserved) reserved = read(figures, Field::kRegion);
  // An excerpt of a dump may hold only some of the regions.
  if (reserved && ledger.tensors && *reserved >= *ledger.tensors - *ledger.tensors / 100) {
    ledger.pool_unused = std::max<int64_t>(*reserved - *ledger.tensors, 0);
  }

  if (!ledger.capacity && event.kind != Kind::kOnHost) {
    ledger.capacity = read(facts, Field::kCapacity);
    if (event.kind != Kind::kInPool && ledger.capacity) ledger.free = read(facts, Field::kFree);
  }
  const Source source = event.message->source;
  if (!ledger.limit && event.kind != Kind::kOnHost && event.kind != Kind::kOutsidePool &&
      is_allocation(event.kind) && source != Source::kPyTorch) {
    ledger.limit = read(facts, Field::kPool);
  }
  if (!ledger.capacity && ledger.limit) {
    ledger.capacity = ledger.limit;
    card.is_only_the_pool = true;
  }
  add_processes(event.snapshot, card);
  if (ledger.capacity) {
    ledger.unexplained = *ledger.capacity - ledger.free.value_or(0) - ledger.tensors.value_or(0) -
                         ledger.pool_unused.value_or(0) - ledger.outside_pool.value_or(0) -
                         ledger.other_processes.value_or(0);
  }
  return card;
}

}  // namespace whyoom::report::explain
