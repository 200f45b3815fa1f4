#include "preload/tensorflow/pools.h"

#include <cstdlib>

#include "preload/driver.h"

namespace whyoom::tensorflow {
namespace {

// oneDNN's pool is in nearly every TensorFlow job, also in those that never touch a GPU.
bool is_wanted(const std::string& name) {
  return name != "mklcpu" || std::getenv("TF_MKL_ALLOC_MAX_BYTES") != nullptr;
}

// `GPU_0_bfc` and `gpu_async_0` have TensorFlow's number for the device, which the job can change.
std::optional<int> device_of(const std::string& name, uint64_t address) {
  if (name.find("host") != std::string::npos || name.find("cpu") != std::string::npos)
    return journal::kHostDevice;
  if (const auto device = address != 0 ? driver::device_of(address) : std::nullopt) return device;
  const size_t digit = name.find_first_of("0123456789");
  const bool is_gpu = name.starts_with("GPU_") || name.starts_with("gpu_");
  if (!is_gpu || digit == std::string::npos) return std::nullopt;
  return static_cast<int>(std::strtol(&name[digit], nullptr, 10));
}

}  // namespace

PoolFigures KnownPool::update() const {
  const auto read = figures_of(allocator);
  const PoolFigures figures = read.value_or(PoolFigures());

  const uint64_t free = pool.measure_free();
  const Recorder::Locked journal = recorder->journal();
  if (!read) journal->note(journal::Gap::kTensorFlowFacts);
  pool.update(*journal, figures, free);
  return figures;
}

void KnownPool::add(uint64_t address, uint64_t bytes, const journal::Tag& tag) const {
  const PoolFigures figures = figures_of(allocator).value_or(PoolFigures());
  // A pool that does not say when it grows leaves the driver's figure good for one moment only.
  const bool is_silent = figures.reserved == journal::kUnknown;
  const Recorder::Locked journal = recorder->journal();
  if (pool.has_changed(*journal, figures) ||
      (is_silent && journal->would_peak(pool.device(), bytes)))
    journal.released_for([&] { return update(); });
  pool.add(*journal, address, bytes, tag);
  if (is_silent && allocator.kind == AllocatorKind::kBfc)
    journal->device(pool.device()).free = journal::kUnknown;
}

std::optional<KnownPool> Pools::of(Allocator allocator, uint64_t address) {
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = entries_.try_emplace(allocator.object);
  Entry& entry = place->second;
  if (is_new) {
    entry.name = name_of(allocator);
    entry.is_wanted = is_wanted(entry.name);
  }
  if (entry.is_met) return Recorder::active() != nullptr ? entry.known : std::nullopt;
  if (!entry.is_wanted && address != 0 && Recorder::active() == nullptr) return std::nullopt;

  entry.is_met = true;
  const auto device = device_of(entry.name, address);
  Recorder* recorder = device ? Recorder::start() : nullptr;
  if (recorder == nullptr || (*device != journal::kHostDevice && !recorder->use_device(*device)))
    return std::nullopt;
  const Recorder::Locked journal = recorder->journal();
  const auto index = journal->add_pool(*device, journal::Framework::kTensorFlow, entry.name);
  if (!index) return std::nullopt;
  journal->begin_steps();
  if (*device != journal::kHostDevice && !has_gpu_pool_.exchange(true))
    journal->close(journal::Gap::kTensorFlowUnseen);
  return entry.known = {recorder, allocator, Pool(*device, *index)};
}

std::optional<KnownPool> Pools::named_in(std::string_view message) {
  const std::lock_guard lock(mutex_);
  std::optional<KnownPool> fullest;
  uint64_t most = 0;
  for (const auto& [object, entry] : entries_) {
    if (!entry.known || Recorder::active() == nullptr) continue;
    if (message.find("by allocator " + entry.name) != std::string_view::npos) return entry.known;
    const uint64_t used = figures_of(entry.known->allocator).value_or(PoolFigures{.used = 0}).used;
    if (entry.known->pool.device() == journal::kHostDevice || used < most) continue;
    fullest = entry.known;
    most = used;
  }
  return message.find("by allocator ") == std::string_view::npos ? fullest : std::nullopt;
}

}  // namespace whyoom::tensorflow
