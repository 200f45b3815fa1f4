// Kernels run in parallel, so one lack of memory fails several. The first is the OOM, and the
// others are listed with it until its call returns. Use this under the journal's lock.
#pragma once

#include <chrono>

#include "preload/pool.h"
#include "preload/tensorflow/library.h"

namespace whyoom::tensorflow {

class Failures {
 public:
  // With the serials of the call that asked, or zero, and of the newest call.
  void refused(journal::Writer& journal, const Pool& pool, const PoolFigures& figures,
               const journal::Request& request, uint64_t owner, uint64_t newest);

  // XLA's compiler says that it can do without, and may then fail after all. The state is kept in
  // case a call ends with this error, and dropped if not.
  void refused_in_doubt(journal::Writer& journal, const Pool& pool, const PoolFigures& figures,
                        const journal::Request& request, uint64_t owner);

  // False if the call ran out of memory and no refusal accounts for that.
  bool call_ended(journal::Writer& journal, uint64_t serial, const Status& status);

 private:
  void drop_doubt(journal::Writer& journal);

  uint64_t doubtful_clock_ = 0;
  uint64_t doubtful_owner_ = 0;
  uint64_t open_clock_ = 0;
  uint64_t owner_ = 0;
  uint64_t newest_call_ = 0;  // at the last refusal
  size_t listed_ = 0;
  std::chrono::steady_clock::time_point last_time_;
};

// What TensorFlow's error says, for a failure that no allocator of ours saw.
struct Complaint {
  std::optional<int> device;
  uint64_t bytes = journal::kUnknown;
  bool is_approximate = false;
  std::optional<std::vector<int64_t>> shape;
  uint32_t dtype = 0;
  std::string_view node;
};
// Nothing if what was exhausted is not a pool's memory.
std::optional<Complaint> read_complaint(std::string_view message);

}  // namespace whyoom::tensorflow
