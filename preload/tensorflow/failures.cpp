#include "preload/tensorflow/failures.h"

#include <charconv>

#include "preload/xla/refusal.h"

namespace whyoom::tensorflow {
namespace {

// An allocator waits 10 s for memory before it refuses.
constexpr std::chrono::seconds kLongestPause{15};

// Empty if `lead` is not there.
std::string_view after(std::string_view text, std::string_view lead, std::string_view ends = {}) {
  const size_t at = text.find(lead);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + lead.size());
  return text.substr(0, text.find_first_of(ends));
}

}  // namespace

void Failures::refused(journal::Writer& journal, const Pool& pool, const PoolFigures& figures,
                       const journal::Request& request, uint64_t owner, uint64_t newest) {
  drop_doubt(journal);
  const auto now = std::chrono::steady_clock::now();
  const bool is_recent = now - std::exchange(last_time_, now) < kLongestPause;
  const bool is_same_run = owner_ != 0 && owner != 0 ? owner == owner_ : is_recent;
  newest_call_ = newest;
  if (journal::Oom* first = is_same_run ? journal.find_oom(open_clock_) : nullptr) {
    const journal::Id other =
        ++listed_ < journal::kMaxListed
            ? journal.intern(journal::OtherRequest{first->others,
                                                   static_cast<uint32_t>(pool.device()), request})
            : 0;
    if (other != 0) journal::publish(first->others, other);
    return;
  }
  open_clock_ = pool.refuse(journal, request, figures, /*reached_user=*/false);
  owner_ = owner;
  listed_ = 0;
}

void Failures::drop_doubt(journal::Writer& journal) {
  if (journal::Oom* oom = journal.find_oom(std::exchange(doubtful_clock_, 0)))
    journal.retract(*oom);
}

void Failures::refused_in_doubt(journal::Writer& journal, const Pool& pool,
                                const PoolFigures& figures, const journal::Request& request,
                                uint64_t owner) {
  drop_doubt(journal);
  if (open_clock_ != 0 && owner == owner_) return;
  doubtful_clock_ = pool.refuse(journal, request, figures, /*reached_user=*/false);
  doubtful_owner_ = owner;
}

bool Failures::call_ended(journal::Writer& journal, uint64_t serial, const Status& status) {
  if (doubtful_clock_ != 0 && (serial == doubtful_owner_ || doubtful_owner_ == 0)) {
    if (status.is_exhausted) {
      open_clock_ = std::exchange(doubtful_clock_, 0);
      owner_ = serial;
      newest_call_ = std::max(newest_call_, serial);
    }
    drop_doubt(journal);
  }
  const bool is_owner = serial == owner_;
  journal::Oom* oom =
      is_owner || (owner_ == 0 && status.is_exhausted) ? journal.find_oom(open_clock_) : nullptr;
  if (oom == nullptr) return !status.is_exhausted || serial <= newest_call_;
  if (status.failed) {
    journal::publish(oom->reached_user, uint8_t{1});
  } else {
    journal.retract(*oom);  // the kernel found another way
  }
  open_clock_ = 0;
  return true;
}

std::optional<Complaint> read_complaint(std::string_view message) {
  Complaint complaint;
  const std::string_view gpu = after(message, "/device:GPU:");
  if (int index = 0; std::from_chars(gpu.begin(), gpu.end(), index).ec == std::errc())
    complaint.device = index;
  if (const std::string_view allocator = after(message, "by allocator ", " \n");
      allocator.find("cpu") != std::string_view::npos ||
      allocator.find("host") != std::string_view::npos) {
    if (allocator.find("bfc") == std::string_view::npos) return std::nullopt;
    complaint.device = journal::kHostDevice;
  }
  complaint.node = after(message, "{{node ", "}");

  complaint.shape = read_shape(after(message, "OOM when allocating tensor with shape"));
  if (complaint.shape) {
    complaint.dtype = dtype_named(after(message, " and type ", " "));
    uint64_t bytes = dtype_bytes(complaint.dtype);
    for (const int64_t size : *complaint.shape) {
      if (__builtin_mul_overflow(bytes, size, &bytes)) bytes = 0;
    }
    if (bytes != 0) complaint.bytes = bytes;
  } else if (const auto refusal = xla::read_refusal(message)) {
    complaint.bytes = refusal->bytes;
    complaint.is_approximate = refusal->doubt != 0;
  } else if (message.find("failed to allocate memory") == std::string_view::npos &&
             message.find(kLacksScratch) == std::string_view::npos &&
             message.find("OOM when") == std::string_view::npos) {
    return std::nullopt;
  }
  return complaint;
}

}  // namespace whyoom::tensorflow
