// The account of a pool whose every allocation an adapter sees. Use it under the journal's lock.
#pragma once

#include "journal/writer.h"

namespace whyoom {

// What the pool says of itself. Any of them may be kUnknown.
struct PoolFigures {
  uint64_t used = journal::kUnknown;
  uint64_t reserved = journal::kUnknown;
  uint64_t limit = journal::kUnknown;
};

class Pool {
 public:
  Pool(int device, uint8_t index) : device_(device), index_(index) {}

  int device() const { return device_; }

  // The driver's free bytes are worth measuring only after a change.
  bool has_changed(journal::Writer& journal, const PoolFigures& figures) const;
  uint64_t measure_free() const;  // without the lock

  void update(journal::Writer& journal, const PoolFigures& figures, uint64_t free) const;
  journal::Slot* add(journal::Writer& journal, uint64_t key, uint64_t bytes,
                     const journal::Tag& tag) const;
  static void remove(journal::Writer& journal, uint64_t key);

  // Returns the failure's clock.
  uint64_t refuse(journal::Writer& journal, const journal::Request& request,
                  const PoolFigures& figures, bool reached_user) const;

 private:
  int device_;
  uint8_t index_;
};

}  // namespace whyoom
