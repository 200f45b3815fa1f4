// This process's recording. It begins at the first GPU allocation; until then the library is inert.
#pragma once

#include <atomic>
#include <mutex>

#include "journal/writer.h"
#include "preload/placement.h"
#include "preload/short_lock.h"

namespace whyoom {

struct Retry;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the lock has a cache line to itself
class Recorder {
 public:
  // The journal, for as long as this exists. Call neither Python nor CUDA while holding one.
  class Locked {
   public:
    explicit Locked(Recorder& recorder) : recorder_(recorder) { lock(); }
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;
    ~Locked();

    journal::Writer* operator->() const { return &recorder_.writer_; }
    journal::Writer& operator*() const { return recorder_.writer_; }

    // Lets go of the journal while `ask` runs, so that it may call CUDA.
    template <typename Ask>
    WHYOOM_RARE auto released_for(Ask ask) const {
      unlock_devices();
      recorder_.mutex_.unlock();
      const auto answer = ask();
      lock();
      return answer;
    }

   private:
    void lock() const;
    void unlock_devices() const;

    Recorder& recorder_;
  };

  // Both give null when nothing is being recorded.
  static Recorder* active() { return active_.load(std::memory_order_acquire); }
  static Recorder* start();

  // The recording, even if it has been stopped.
  static Recorder* started() { return started_.load(std::memory_order_acquire); }
  static void stop_for_lack_of_memory();
  static void forget_after_fork();

  Locked journal() { return Locked(*this); }

  // Most tensors need their device's lock alone. `change` may use the writer's two calls that stay
  // within a device, and the slot that it gets.
  template <typename Change>
  bool within_device(int device, Change change) {
    const std::lock_guard lock(device_locks_[device]);
    return change(writer_);
  }
  // From now on the whole journal includes this device's lock, as the above needs.
  void guard_device(int device) {
    const std::lock_guard lock(mutex_);
    guarded_devices_ |= 1U << device;
  }

  // Called early, so that other work goes on while the memory is fetched.
  void expect_search(int device, uint64_t address) { writer_.expect_search(device, address); }
  void expect_addition(int device) {
    prefetch_to_write(&device_locks_[device]);
    writer_.expect_addition(device);
  }

  // False if the journal has no row for such a device.
  bool use_device(int device) {
    return (device >= 0 && device < journal::kMaxGpus && known_devices_[device]) ||
           meet_device(device);
  }

  // Reads the rank, the settings and the driver's pools again.
  void prepare_for_failure();

  // Without the lock: only for what never changes, and to `observe` what is only ever published.
  const journal::Header& header() { return writer_.header(); }
  Placement& placement() { return placement_; }
  journal::Outbox& outbox() const { return writer_.store().outbox(); }
  int watcher() { return journal::observe(header().delivery.watcher); }
  void note_error_stream();
  void note_engine();
  void count_open_calls(int change) { std::atomic_ref(writer_.header().open_calls) += change; }

  // What the header said as the process ended.
  struct Outcome {
    bool succeeded;
    bool had_failure;
    std::optional<journal::Oom> fatal;
  };
  // These two never wait for long: _exit and exec may be called from a signal handler, on the very
  // thread that holds the journal.
  void set_end(journal::End end);
  Outcome set_exit(int status);

 private:
  void describe_process();
  void read_rank();
  void read_settings();
  void join_manifest();
  void unlock_after_trouble();
  void wait_for_survey(uint64_t clock);
  bool meet_device(int device);

  static inline std::atomic<Recorder*> active_ = nullptr;
  static inline std::atomic<Recorder*> started_ = nullptr;

  ShortLock mutex_;  // the writer begins a new cache line
  uint32_t guarded_devices_ = 0;
  journal::Writer writer_;
  // Only a holder of `mutex_` ever holds two locks, so their order does not matter.
  struct alignas(kFarApart) DeviceLock : ShortLock {};
  static_assert(journal::kMaxGpus <= 32);
  std::array<DeviceLock, journal::kMaxGpus> device_locks_;
  std::array<std::atomic<bool>, journal::kMaxGpus> known_devices_{};
  std::atomic<uint64_t> surveys_awaited_ = 0;
  bool said_full_ = false;
  Placement placement_{writer_};
};

// Withdraws the thread's failure under retry, if a request of this size is that retry.
void settle_retry(journal::Writer& journal, Retry& retry, uint64_t bytes);

}  // namespace whyoom
