// A hash map for use inside the job. Unlike the standard and library ones, it reports a lack of
// memory by its return value, since nothing here may throw or abort.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <type_traits>
#include <utility>

#include "journal/hot_path.h"

namespace whyoom::journal {

inline uint64_t mix(uint64_t seed, uint64_t value) {
  const auto product =
      static_cast<__uint128_t>(seed ^ 0xa0761d6478bd642fULL) * (value ^ 0xe7037ed1a0b428dbULL);
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

// Zero is not a valid key.
template <typename Value>
class FlatMap {
  static_assert(std::is_trivially_copyable_v<Value>);

 public:
  FlatMap() = default;
  FlatMap(const FlatMap&) = delete;
  FlatMap& operator=(const FlatMap&) = delete;
  ~FlatMap() { std::free(cells_); }

  size_t size() const { return size_; }

  Value* find(uint64_t key) {
    if (size_ == 0) [[unlikely]]
      return nullptr;
    Cell& cell = cell_for(key);
    return cell.key != 0 ? &cell.value : nullptr;
  }

  // Starts to fetch what a later look-up needs. Safe while another thread adds, erases or swaps.
  void prefetch(uint64_t key) {
    const auto cells =
        reinterpret_cast<uintptr_t>(std::atomic_ref(cells_).load(std::memory_order_relaxed));
    const size_t mask = std::atomic_ref(capacity_).load(std::memory_order_relaxed) - 1;
    const uintptr_t cell = cells + (mix(0, key) & mask) * sizeof(Cell);
    prefetch_to_write(reinterpret_cast<void*>(cell));
    if constexpr (sizeof(Cell) > kCacheLine / 2)
      prefetch_to_write(reinterpret_cast<void*>(cell + std::min(sizeof(Cell) - 1, kCacheLine)));
  }

  bool put(uint64_t key, const Value& value) {
    if (key == 0 || (is_crowded() && !grow())) [[unlikely]]
      return false;
    Cell& cell = cell_for(key);
    size_ += cell.key == 0 ? 1 : 0;
    cell = {key, value};
    return true;
  }

  // The same, but it also fails if the key is there already.
  bool put_new(uint64_t key, const Value& value) {
    if (key == 0 || (is_crowded() && !grow())) [[unlikely]]
      return false;
    Cell& cell = cell_for(key);
    if (cell.key != 0) [[unlikely]]
      return false;
    ++size_;
    cell = {key, value};
    return true;
  }

  void erase(uint64_t key) {
    if (Value* value = find(key)) erase_found(value);
  }

  // Takes what `find` gave. Later cells move up, so that churn leaves no tombstones behind.
  void erase_found(Value* value) {
    size_t hole = (reinterpret_cast<char*>(value) - reinterpret_cast<char*>(cells_)) / sizeof(Cell);
    const size_t mask = capacity_ - 1;
    for (size_t at = (hole + 1) & mask; cells_[at].key != 0; at = (at + 1) & mask) [[unlikely]] {
        if (((at - home(cells_[at].key)) & mask) >= ((at - hole) & mask)) {
          cells_[hole] = cells_[at];
          hole = at;
        }
      }
    cells_[hole].key = 0;
    --size_;
  }

  // Calls visit(key, value) for each, in no order.
  template <typename Visit>
  void for_each(Visit visit) {
    for (size_t at = 0; at < capacity_; ++at) {
      if (cells_[at].key != 0) visit(cells_[at].key, cells_[at].value);
    }
  }

  void swap(FlatMap& other) noexcept {
    other.cells_ = std::atomic_ref(cells_).exchange(other.cells_);
    other.capacity_ = std::atomic_ref(capacity_).exchange(other.capacity_);
    std::swap(size_, other.size_);
  }

  void clear() {
    std::free(std::exchange(cells_, nullptr));
    size_ = capacity_ = 0;
  }

 private:
  struct Cell {
    uint64_t key;
    Value value;
  };

  // A collision costs a mispredicted branch, so a map is kept emptier while that takes little room.
  bool is_crowded() const {
    constexpr size_t kSmall = (128 << 10) / sizeof(Cell);
    return size_ * (capacity_ < kSmall ? 4 : 2) >= capacity_;
  }

  size_t home(uint64_t key) const { return mix(0, key) & (capacity_ - 1); }

  Cell& cell_for(uint64_t key) {
    size_t at = home(key);
    // One branch for both ends of the search.
    while (std::min(cells_[at].key, cells_[at].key ^ key) != 0)
      [[unlikely]] at = (at + 1) & (capacity_ - 1);
    return cells_[at];
  }

  WHYOOM_RARE bool grow() {
    const size_t larger = capacity_ == 0 ? 64 : capacity_ * 2;
    auto* cells = static_cast<Cell*>(std::calloc(larger, sizeof(Cell)));
    if (cells == nullptr) return false;
    Cell* old = std::atomic_ref(cells_).exchange(cells);
    const size_t old_capacity = std::atomic_ref(capacity_).exchange(larger);
    for (size_t at = 0; at < old_capacity; ++at) {
      if (old[at].key != 0) cell_for(old[at].key) = old[at];
    }
    std::free(old);
    return true;
  }

  Cell* cells_ = nullptr;
  size_t capacity_ = 0;
  size_t size_ = 0;
};

}  // namespace whyoom::journal
