#include "preload/recorder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <cstring>

#include "cupti/source.h"
#include "journal/process.h"
#include "preload/adapters.h"
#include "preload/cuda/handlers.h"
#include "preload/driver.h"
#include "preload/engine.h"
#include "preload/error_stream.h"
#include "preload/holders/search.h"
#include "preload/launch.h"
#include "preload/message.h"
#include "preload/secrets.h"
#include "preload/thread_state.h"
#include "preload/watcher.h"

namespace whyoom {
namespace {

std::mutex start_mutex;
std::atomic<bool> gave_up = false;

}  // namespace

void Recorder::Locked::lock() const {
  recorder_.mutex_.lock();
  for (uint32_t rest = recorder_.guarded_devices_; rest != 0; rest &= rest - 1)
    recorder_.device_locks_[std::countr_zero(rest)].lock();
}

void Recorder::Locked::unlock_devices() const {
  for (uint32_t rest = recorder_.guarded_devices_; rest != 0; rest &= rest - 1)
    recorder_.device_locks_[std::countr_zero(rest)].unlock();
}

Recorder::Locked::~Locked() {
  unlock_devices();
  if (recorder_.writer_.has_trouble()) {
    recorder_.unlock_after_trouble();
  } else {
    recorder_.mutex_.unlock();
  }
}

WHYOOM_RARE void Recorder::unlock_after_trouble() {
  const int error = writer_.growth_error();
  const bool first_time = error != 0 && !std::exchange(said_full_, true);
  const uint64_t failure = writer_.take_new_failure();
  mutex_.unlock();
  if (failure != 0) {
    wait_for_survey(failure);
    holders::request_search();
  }
  if (first_time) {
    say("the recording cannot grow (%s). The job goes on; the report will lack some allocations.",
        std::strerror(error));
  }
}

Recorder* Recorder::start() {
  if (Recorder* recorder = active()) return recorder;
  if (gave_up) return nullptr;
  driver::prepare();
  const std::lock_guard lock(start_mutex);
  if (gave_up || active() != nullptr) return active();
  auto* recorder = new Recorder;  // never destroyed: hooks run until the process is gone
  int descriptor = -1;
  gave_up = !recorder->writer_.create(descriptor);
  if (gave_up) {
    say("cannot begin a recording (%s). The job goes on unrecorded.", std::strerror(errno));
    delete recorder;
  } else {
    recorder->describe_process();
    recorder->placement_.choose();
    recorder->join_manifest();
    if (descriptor >= 0)
      recorder->writer_.header().delivery.watcher =
          start_watcher(descriptor, recorder->placement_.mirror());
    started_ = recorder;
    active_ = recorder;
    recorder->note_error_stream();
  }
  if (descriptor >= 0) close(descriptor);
  return active();
}

void Recorder::note_error_stream() {
  const journal::FileId chosen = error_stream::chosen();
  journal::FileId& noted = writer_.header().delivery.error_stream;
  journal::publish(noted.device, chosen.device);
  journal::publish(noted.inode, chosen.inode);
}

// With no lock, as the thread that prints may hold it.
void Recorder::note_engine() {
  journal::Header& about = writer_.header();
  about.engine = engine::said();
  // An engine's workers have their ranks from no variable.
  const auto ranks = about.engine[journal::Engine::kRanks];
  if (const auto rank = about.engine[journal::Engine::kRank];
      rank && ranks != 1 && own_rank() < 0) {
    about.rank = static_cast<int32_t>(*rank);
    about.launch.world_size = ranks.value_or(0);
  }
}

// The job may be gone a moment after it fails, and with it the chance to see what it used.
WHYOOM_RARE void Recorder::wait_for_survey(uint64_t clock) {
  constexpr timespec kPause{0, 2'000'000};
  constexpr int kMostPauses = 1000;  // 2 seconds
  if (++surveys_awaited_ > journal::kFirstOoms) return;
  for (int pause = 0; pause < kMostPauses && journal::observe(header().surveyed_clock) < clock &&
                      journal::is_alive(watcher());
       ++pause) {
    nanosleep(&kPause, nullptr);
  }
  if (journal::observe(header().surveyed_clock) < clock) placement_.update_mirror();
}

void Recorder::prepare_for_failure() {
  cuda::refresh_pools();
  read_settings();
}

void Recorder::set_end(journal::End end) {
  const bool is_locked = mutex_.lock_soon();
  journal::publish(writer_.header().end, end);
  if (is_locked) mutex_.unlock();
}

Recorder::Outcome Recorder::set_exit(int status) {
  const bool is_locked = mutex_.lock_soon();
  journal::Header& about = writer_.header();
  read_rank();
  about.end_code = status & 0xff;
  journal::publish(about.end, journal::End::kExited);
  Outcome outcome{about.succeeded(), about.last_failure_clock() != 0, std::nullopt};
  if (const journal::Oom* oom = about.last_oom(); oom != nullptr && !about.recovered(*oom))
    outcome.fatal = *oom;
  if (is_locked) mutex_.unlock();
  return outcome;
}

void Recorder::stop_for_lack_of_memory() {
  gave_up = true;
  if (Recorder* recorder = active_.exchange(nullptr)) {
    // This thread may hold the journal already.
    const bool is_locked = recorder->mutex_.lock_soon();
    recorder->writer_.note(journal::Gap::kHostMemory);
    if (is_locked) recorder->mutex_.unlock();
    say("the host is out of memory, so recording stops here.");
  }
}

// The parent's recorder leaks, mapping and all. The child never touches it again.
void Recorder::forget_after_fork() {
  new (&start_mutex) std::mutex;
  active_ = nullptr;
  started_ = nullptr;
}

void Recorder::describe_process() {
  journal::Header& about = writer_.header();
  about.identity = journal::own_identity();
  note_error_stream();
  host_name().copy(about.host, sizeof about.host - 1);
  const char* keep = variable("WHYOOM_KEEP");
  about.keep = keep != nullptr && std::strcmp(keep, "0") != 0 ? 1 : 0;
  about.device_count = driver::device_count();
  about.cuda_version = driver::cuda_version();
  if (is_any_adapter_off()) writer_.note(journal::Gap::kAdapterOff);
  if (const auto gap = cupti::gap()) writer_.note(*gap);
  read_rank();
  const int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  std::string command(2 * sizeof about.command, '\0');  // a secret may cross the end
  command.resize(std::max<ssize_t>(read(file, command.data(), command.size()), 0));
  close(file);
  about.command_bytes = with_secrets_masked(command).copy(about.command, sizeof about.command);
}

// Late, since a job often sets these itself.
void Recorder::read_settings() {
  std::string lines;
  for (const char* name :
       {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF", "CUBLAS_WORKSPACE_CONFIG",
        "CUDNN_CONV_WSCAP_DBG", "TF_GPU_ALLOCATOR", "TF_FORCE_GPU_ALLOW_GROWTH",
        "TF_CUDNN_WORKSPACE_LIMIT_IN_MB", "TF_CUDNN_USE_AUTOTUNE", "XLA_PYTHON_CLIENT_PREALLOCATE",
        "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_ALLOCATOR",
        "LOCAL_RANK", "XLA_FLAGS"}) {
    if (const char* value = variable(name))
      lines.append(name).append("=").append(value).append("\n");
  }
  const Locked locked = journal();
  lines.resize(sizeof header().settings - 1);
  lines.copy(locked->header().settings, lines.size());
  read_rank();
}

void Recorder::read_rank() {
  if (const int rank = own_rank(); rank >= 0) writer_.header().rank = rank;
  writer_.header().launch = own_launch();
  note_engine();
}

// `whyoom run` learns of its recordings from a file that it names in WHYOOM_MANIFEST.
void Recorder::join_manifest() {
  const char* manifest = variable("WHYOOM_MANIFEST");
  if (manifest == nullptr || std::strlen(manifest) >= sizeof header().manifest) return;
  const int file = open(manifest, O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
  if (file < 0) return;
  struct stat status {};
  const std::string& mirror = placement_.mirror();
  if (!mirror.empty() && fstat(file, &status) == 0 && status.st_uid == geteuid() &&
      write(file, mirror.c_str(), mirror.size() + 1) > 0) {
    std::memcpy(writer_.header().manifest, manifest, std::strlen(manifest) + 1);
  }
  close(file);
}

WHYOOM_RARE bool Recorder::meet_device(int device) {
  if (device < 0 || device >= journal::kMaxGpus) {
    journal()->note(journal::Gap::kTooManyDevices);
    return false;
  }
  journal::Device found{};
  driver::identify(device, found);
  const Locked locked = journal();
  journal::Device& row = locked->device(device);
  row.capacity = found.capacity;
  std::memcpy(row.uuid, found.uuid, sizeof row.uuid);
  std::memcpy(row.name, found.name, sizeof row.name);
  known_devices_[device] = true;
  return true;
}

void settle_retry(journal::Writer& journal, Retry& retry, uint64_t bytes) {
  if (retry.oom_clock == 0) [[likely]]
    return;
  if (journal::Oom* oom = journal.find_oom(retry.oom_clock)) {
    if (retry.bytes == 0 ? oom->reached_user == 0 : retry.bytes == bytes) journal.retract(*oom);
  }
  retry = {};
}

}  // namespace whyoom
