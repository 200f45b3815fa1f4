#include "preload/steps.h"

#include <algorithm>

namespace whyoom {
namespace {

template <typename List>
bool contains(const List& list, const void* item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

}  // namespace

bool Steps::begin_optimizer(journal::Writer& journal, const void* optimizer) {
  note_optimizer();
  // Optimizers that step one after another, each on its part of a model, end the same step.
  const bool continues = !worked_ && !contains(stepped_together_, optimizer);
  if (continues) {
    journal::publish(journal.header().step, step_of_last_optimizer_);
  } else {
    stepped_together_.clear();
    worked_ = true;  // until this one has finished
  }
  stepped_together_.push_back(optimizer);

  if (contains(recent_optimizers_, optimizer)) return false;
  std::rotate(recent_optimizers_.begin(), recent_optimizers_.begin() + 1, recent_optimizers_.end());
  recent_optimizers_.back() = optimizer;
  return true;
}

void Steps::finish_optimizer(journal::Writer& journal) {
  worked_ = false;
  step_of_last_optimizer_ = journal.header().step;
  journal.next_step();
  journal.header().progress_clock = journal.tick();
}

void Steps::repeat_model(journal::Writer& journal) {
  journal::Header& header = journal.header();
  // A call that ran out of memory ends here too, but did not complete.
  if (std::exchange(ooms_at_start_, header.oom_count) == header.oom_count) {
    header.progress_clock = start_clock_;
  }
  start_clock_ = journal.tick();
  journal.next_step();
}

}  // namespace whyoom
