// A census finds the job's modules and optimizers, names them, and tells the journal which
// allocations are their parameters, gradients and state. It needs the GIL, and only reads.
#pragma once

#include <chrono>
#include <vector>

#include "preload/torch/modules.h"
#include "preload/torch/tensors.h"

namespace whyoom::torch {

class Adapter;

// Keeps occasional work to a fixed allowance plus a small share of the job's time.
class TimeBudget {
 public:
  using Clock = std::chrono::steady_clock;

  bool has_time() const {
    return spent_ < std::chrono::milliseconds(500) + (Clock::now() - start_) / 200;
  }
  void spend_since(Clock::time_point began) { spent_ += Clock::now() - began; }

 private:
  Clock::time_point start_ = Clock::now();
  Clock::duration spent_{};
};

class Census {
 public:
  enum class Reach : uint8_t {
    kNone,
    kKnown,  // what we have met, and what is on the stack
    kHeap,   // every object that the garbage collector tracks, if time allows
  };

  explicit Census(Adapter& adapter) : adapter_(adapter) {}

  void take(Reach reach);
  bool has_time() const { return naming_time_.has_time(); }

 private:
  class Findings;

  void gather(Findings& found, Reach reach);
  void remember_optimizers(const std::vector<python::Object*>& optimizers);

  Adapter& adapter_;
  bool running_ = false;
  TimeBudget heap_time_;
  TimeBudget naming_time_;
  std::vector<python::Object*> optimizers_;  // weak references
};

}  // namespace whyoom::torch
