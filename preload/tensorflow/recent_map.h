// A map that forgets its older half when it is full, so that a job without end cannot fill the
// host.
#pragma once

#include <array>
#include <string_view>

#include "journal/flat_map.h"

namespace whyoom::tensorflow {

// It holds at least the last `Half` entries.
template <typename Value, size_t Half>
class RecentMap {
 public:
  Value* find(uint64_t key) {
    Value* found = halves_[newer_].find(key);
    return found != nullptr ? found : halves_[1 - newer_].find(key);
  }

  void put(uint64_t key, const Value& value) {
    if (halves_[newer_].size() + 1 >= Half) {
      newer_ = 1 - newer_;
      halves_[newer_].clear();
    }
    halves_[newer_].put(key, value);
  }

 private:
  std::array<journal::FlatMap<Value>, 2> halves_;
  size_t newer_ = 0;
};

inline uint64_t key_of(uint64_t seed, std::string_view name) {
  return journal::mix(seed, std::hash<std::string_view>()(name));
}

}  // namespace whyoom::tensorflow
