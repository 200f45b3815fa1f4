// Where the card's memory was, as far as one message's figures say.
#pragma once

#include "report/explain/findings.h"

namespace whyoom::report::explain {

// What a process needs on a card before its first tensor, at most, in the ordinary case.
constexpr int64_t kOrdinaryContext = int64_t{1} << 30;

struct Card {
  Ledger ledger;
  bool is_approximate = false;
  bool is_only_the_pool = false;          // the capacity is the pool's limit
  std::vector<ListedProcess> neighbours;  // largest first

  // The tensors and the idle pool.
  Bytes pool() const {
    return ledger.tensors && ledger.pool_unused ? Bytes(*ledger.tensors + *ledger.pool_unused)
                                                : std::nullopt;
  }
  // In use, and not by the pool.
  Bytes outside() const {
    return ledger.capacity && ledger.free && pool()
               ? Bytes(*ledger.capacity - *ledger.free - *pool())
               : std::nullopt;
  }
};

// `facts` fills in what the job said about the card elsewhere in the log.
Card card_at(const Event& event, const Figures& facts);

}  // namespace whyoom::report::explain
