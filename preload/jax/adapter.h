// The JAX adapter. The plugin's allocator is out of reach, so an array counts from the call that
// returns its buffer to the call that ends it, and is listed under that buffer's handle.
#pragma once

#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "preload/jax/pjrt.h"
#include "preload/recorder.h"
#include "preload/steps.h"

namespace whyoom::jax {

// One call of a compiled program, with a list of buffers for each device.
struct Run {
  Word program;
  const Word* const* arguments;
  size_t device_count;
  size_t argument_count;
  const Word* const* outputs;
  Word only_device;  // or zero
};

class Adapter {
 public:
  // Both give null when nothing is being recorded.
  static Adapter* active() {
    return Recorder::active() != nullptr ? active_.load(std::memory_order_acquire) : nullptr;
  }
  static Adapter* start(Plugin plugin);
  static void forget_after_fork();

  void buffer_made(Word buffer);
  void buffer_ended(Word buffer);
  void program_ran(const Run& run);
  void program_ended(Word program);

  // Each with the plugin's message.
  void buffer_refused(std::string_view message, Word device, const Array& array);
  void program_refused(std::string_view message, const Run& run);
  void compiler_refused(std::string_view message, Word client);
  // For a failure that no call returned, and that JAX gets when it waits for a result.
  void error_read(std::string_view message);

 private:
  struct Program {
    journal::Id name = 0;
    journal::Id entry = 0;
    size_t output_count = 0;
    uint64_t temporary_bytes = 0;
    uint64_t all_bytes = 0;
    bool may_take_donations = false;
    bool is_random = false;  // one of jax.random's
  };

  Adapter(Recorder& recorder, Plugin plugin);

  std::optional<Pool> pool_on(Word device);
  std::optional<Pool> updated_pool_on(Word device);
  Program program(Word loaded);
  journal::Tag tag_here(journal::Id op = 0);
  std::span<const Word> devices_of(const Run& run) const;
  void add(const Pool& pool, Word buffer, journal::Tag tag);
  void set_form(journal::Tag& tag, const Array& array);
  void count_step(const Program& program, bool has_fitted);
  bool is_poisoned(const Run& run);
  void refused(std::string_view message, std::span<const Word> devices, journal::Request request);

  static inline std::atomic<Adapter*> active_ = nullptr;

  Recorder& recorder_;
  const Plugin plugin_;
  std::atomic<size_t> last_refusal_ = 0;  // a hash of its message
  Steps steps_;

  std::mutex mutex_;                                     // taken before the journal's
  std::unordered_map<Word, std::optional<Pool>> pools_;  // by device
  std::unordered_map<Word, Program> programs_;
  std::unordered_set<Word> poisoned_;  // buffers that stand for a failure, and hold nothing
  journal::Id main_program_ = 0;       // the name of the one with the most memory
  uint64_t main_program_bytes_ = 0;
};

}  // namespace whyoom::jax
