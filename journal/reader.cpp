#include "journal/reader.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <tuple>

#include "journal/shape.h"

namespace whyoom::journal {
namespace {

constexpr uint64_t kMaxTotalBytes = uint64_t{1} << 60;
constexpr size_t kMostGrowth = 4 << 20;  // of a running job's recording, while it is read

void check_signature(std::string_view start) {
  if (start.empty()) throw Unreadable("the file is empty");
  if (start.starts_with("\x1f\x8b"))
    throw Unreadable(
        "it is compressed with gzip; unpack a recording with gunzip first, or give a log to whyoom "
        "explain");
  if (!kMagic.starts_with(start.substr(0, kMagic.size()))) {
    const bool is_text = std::ranges::none_of(start, [](char c) { return c >= 0 && c < '\t'; });
    throw Unreadable(is_text ? "it is not a whyoom recording. For a job's log, use whyoom explain"
                             : "it is not a whyoom recording");
  }
}

std::string read_start(int descriptor, size_t bytes) {
  std::string contents(bytes, '\0');
  size_t done = 0;
  while (done < bytes) {
    const ssize_t got = pread(descriptor, &contents[done], bytes - done, static_cast<off_t>(done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) throw Unreadable(std::strerror(errno));
    done += std::max<ssize_t>(got, 0);
  }
  contents.resize(done);
  return contents;
}

std::string read_recording(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) throw Unreadable(std::strerror(errno));
  if (!S_ISREG(status.st_mode)) throw Unreadable("it is not a regular file");
  check_signature(read_start(descriptor, kMagic.size()));
  if (static_cast<size_t>(status.st_size) > kMaxFileBytes) {
    throw Unreadable("it is larger than 1 GiB, the limit for a recording");
  }
  // No more than the header claims. A running job may add a chunk before the header is read again.
  uint64_t claimed = 0;
  const std::string start = read_start(descriptor, offsetof(Header, oom_count));
  if (start.size() == offsetof(Header, oom_count))
    std::memcpy(&claimed, &start[offsetof(Header, file_bytes)], sizeof claimed);
  const size_t bytes = std::min<uint64_t>(status.st_size, claimed);
  try {
    std::string contents = read_start(descriptor, std::max(bytes, kHeaderBytes));
    const auto first_size = status.st_size;
    if (fstat(descriptor, &status) == 0 &&
        (status.st_size != first_size || bytes < static_cast<size_t>(first_size)))
      contents = read_start(descriptor, std::min(bytes + kMostGrowth, kMaxFileBytes));
    return contents;
  } catch (const std::bad_alloc&) {
    throw Unreadable("there is not enough memory for its " + std::to_string(bytes) + " bytes");
  }
}

void forget_if_absurd(uint64_t& bytes) {
  if (bytes > kMaxAllocationBytes) bytes = kUnknown;
}

template <typename Totals>
void check_totals(Totals& totals) {
  forget_if_absurd(totals.free);
  for (PoolBytes& pool : totals.pool_bytes) {
    forget_if_absurd(pool.reserved);
    forget_if_absurd(pool.used);
  }
}

void check_survey(Survey& survey) {
  for (uint64_t* bytes : {&survey.capacity, &survey.free, &survey.context, &survey.others})
    forget_if_absurd(*bytes);
  for (Neighbour& neighbour : survey.largest) forget_if_absurd(neighbour.bytes);
}

}  // namespace

Reader::Reader(int descriptor) : Reader(read_recording(descriptor)) {}

Reader::Reader(std::string contents) : contents_(std::move(contents)) {
  read_header();
  read_chunks();
  order_samples();
}

void Reader::read_header() {
  check_signature(contents_);
  std::memcpy(&header_, contents_.data(), std::min(contents_.size(), sizeof header_));
  const std::string size = std::to_string(contents_.size());
  if (contents_.size() >= offsetof(Header, step) &&
      (header_.version < kOldestVersion || header_.version > kVersion)) {
    throw Unreadable("it has format version " + std::to_string(header_.version) +
                     ", and this whyoom reads versions up to " + std::to_string(kVersion));
  }
  if (contents_.size() < offsetof(Header, manifest)) {
    throw Unreadable("it is truncated: its " + size + " bytes do not even name the process");
  }
  if (contents_.size() < header_.file_bytes) {
    damage_ = "the recording is truncated: it has " + size + " of its " +
              std::to_string(header_.file_bytes) + " bytes";
  }

  // A record that the cut goes through would read as zeros, which are not what was observed.
  const auto is_whole = [&](const auto& record) {
    const auto* end = reinterpret_cast<const char*>(&record + 1);
    return static_cast<size_t>(end - reinterpret_cast<const char*>(&header_)) <= contents_.size();
  };
  header_.command_bytes = std::min<uint64_t>(header_.command_bytes, sizeof header_.command);
  HostMemory& host = header_.vitals.host;
  if (host.limiter > Limiter::kScheduler ||
      std::max({host.limit, host.used, host.peak, host.own_peak}) > kMaxAllocationBytes)
    host = {};
  for (Oom& oom : header_.ooms) {
    if (!is_whole(oom) || oom.moment.device >= kMaxDevices) oom.clock = 0;
    check_totals(oom.moment);
    History& history = oom.history;
    for (uint64_t* bytes : {&history.step_peak, &history.largest_finished_peak,
                            &oom.loop.input_bytes, &oom.loop.largest_input_bytes}) {
      if (*bytes > kMaxAllocationBytes) *bytes = 0;
    }
  }
  if (!is_whole(header_.fault) || header_.fault.moment.device >= kMaxGpus) header_.fault.clock = 0;
  check_totals(header_.fault.moment);
  if (!is_whole(header_.searches)) std::ranges::fill(header_.searches, Search{});
  if (!is_whole(header_.engine) || !header_.engine.is_possible()) header_.engine = {};
  Surroundings& outside = header_.surroundings;
  if (!is_whole(outside)) outside = {};
  for (const std::span<Survey> surveys : std::initializer_list<std::span<Survey>>{
           outside.at_ooms, {&outside.at_fault, 1}, outside.at_peaks, outside.latest}) {
    std::ranges::for_each(surveys, check_survey);
  }
  for (Device& device : header_.devices) {
    if (!is_whole(device) || device.used == 0) {
      const uint64_t allocations = is_whole(device) ? device.allocations : 0;
      device = {};
      device.allocations = allocations;
      device.capacity = kUnknown;
    }
    device.current_peak &= 1;
    forget_if_absurd(device.capacity);
    for (Pool& pool : device.pools) forget_if_absurd(pool.limit);
    check_totals(device);
    check_totals(device.peaks[device.current_peak]);
  }
}

void Reader::read_chunks() {
  const size_t end = std::min<uint64_t>(contents_.size(), header_.file_bytes);
  for (size_t at = kHeaderBytes; at + sizeof(ChunkHeader) <= end;) {
    ChunkHeader chunk{};
    std::memcpy(&chunk, &contents_[at], sizeof chunk);
    if (chunk.bytes < sizeof chunk || chunk.kind < ChunkKind::kSlots ||
        chunk.kind > ChunkKind::kPeriods) {
      damage_ = "the recording is damaged from byte " + std::to_string(at) + " on";
      break;
    }
    const auto body =
        std::string_view(contents_).substr(at + sizeof chunk, chunk.bytes - sizeof chunk);
    if (chunk.kind == ChunkKind::kSlots) read_slots(body);
    if (chunk.kind == ChunkKind::kPeriods) read_samples(body);
    at += chunk.bytes;
  }
  uint64_t total = 0;
  const size_t dropped = std::erase_if(slots_, [&](const Slot& slot) {
    return slot.device >= kMaxDevices || slot.pool >= kMaxPools || slot.kind > Kind::kOffCard ||
           slot.memory > Memory::kAsleep ||
           (slot.kind == Kind::kOffCard) != is_off_card(slot.memory) ||
           slot.bytes > kMaxAllocationBytes || total > kMaxTotalBytes || (total += slot.bytes) == 0;
  });
  if (dropped > 0 && damage_.empty()) {
    damage_ =
        "the recording is damaged: " + std::to_string(dropped) + " allocations are unreadable";
  }
}

void Reader::read_slots(std::string_view bytes) {
  for (; bytes.size() >= sizeof(Slot); bytes.remove_prefix(sizeof(Slot))) {
    Slot slot{};
    std::memcpy(&slot, bytes.data(), sizeof slot);
    if (slot.born != 0) slots_.push_back(slot);
  }
}

void Reader::read_samples(std::string_view bytes) {
  constexpr size_t kMost = size_t{kMaxDevices} * 1024;
  for (; bytes.size() >= sizeof(Sample) && samples_.size() < kMost;
       bytes.remove_prefix(sizeof(Sample))) {
    Sample sample{};
    std::memcpy(&sample, bytes.data(), sizeof sample);
    const uint64_t largest =
        std::max({std::ranges::max(sample.tensors), sample.outside_pool, sample.pool_unused});
    if (sample.allocations != 0 && sample.device < kMaxDevices && largest <= kMaxAllocationBytes)
      samples_.push_back(sample);
  }
}

void Reader::order_samples() {
  // Between two allocations, memory only falls.
  const auto place = [](const Sample& sample) {
    return std::tuple(sample.allocations, sample.device, ~sample.live());
  };
  std::ranges::sort(samples_, {}, place);
  const auto is_same = [&](const Sample& a, const Sample& b) { return place(a) == place(b); };
  samples_.erase(std::unique(samples_.begin(), samples_.end(), is_same), samples_.end());
}

std::optional<std::string_view> Reader::payload(Id id, EntryKind kind) const {
  EntryHeader head{};
  if (id < kHeaderBytes || id + sizeof head > contents_.size()) return std::nullopt;
  std::memcpy(&head, &contents_[id], sizeof head);
  if (head.kind != kind || head.bytes > kMaxEntryBytes ||
      id + sizeof head + head.bytes > contents_.size()) {
    return std::nullopt;
  }
  return std::string_view(contents_).substr(id + sizeof head, head.bytes);
}

Id Reader::program(const Tag& tag) {
  Id id = 0;
  if (tag.shape_form == ShapeForm::kProgram) std::memcpy(&id, tag.shape, sizeof id);
  return id;
}

std::optional<std::vector<int64_t>> Reader::shape(const Tag& tag) const {
  if (tag.shape_form == ShapeForm::kPacked && tag.shape_bytes <= sizeof tag.shape) {
    return unpack_shape({tag.shape, tag.shape_bytes});
  }
  if (tag.shape_form != ShapeForm::kInterned) return std::nullopt;
  Id id = 0;
  std::memcpy(&id, tag.shape, sizeof id);
  const auto packed = text(id);
  if (!packed) return std::nullopt;
  return unpack_shape({reinterpret_cast<const uint8_t*>(packed->data()), packed->size()});
}

}  // namespace whyoom::journal
