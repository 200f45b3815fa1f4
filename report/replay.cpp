#include "report/replay.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "journal/process.h"
#include "report/gaps.h"
#include "report/origins.h"
#include "report/sizes.h"

namespace whyoom::report {
namespace {

using journal::Kind;
using journal::Slot;

Bytes known(uint64_t bytes) {
  return bytes == journal::kUnknown ? std::nullopt : Bytes(static_cast<int64_t>(bytes));
}

std::optional<int> gpu_of(uint32_t device) {
  return device < journal::kMaxGpus ? std::optional(static_cast<int>(device)) : std::nullopt;
}

Text uuid_text(const journal::Device& device) {
  const uint8_t* id = device.uuid;
  if (std::all_of(id, id + 16, [](uint8_t byte) { return byte == 0; })) return std::nullopt;
  const auto part = [&](int from, int to) { return fmt::join(id + from, id + to, ""); };
  return fmt::format("GPU-{:02x}-{:02x}-{:02x}-{:02x}-{:02x}", part(0, 4), part(4, 6), part(6, 8),
                     part(8, 10), part(10, 16));
}

std::vector<LayerBytes> sum_by_layer(const std::vector<Allocation>& allocations) {
  std::map<std::pair<Text, std::string>, int64_t> sums;
  for (const Allocation& allocation : allocations) {
    const Origin& origin = allocation.origin;
    if (origin.layer) sums[{origin.model, *origin.layer}] += allocation.bytes;
  }
  std::vector<LayerBytes> layers;
  layers.reserve(sums.size());
  for (const auto& [name, bytes] : sums) layers.push_back({name.first, name.second, bytes});
  largest_first(layers);
  return layers;
}

// The bytes of each kind that are live at a moment.
struct Totals {
  int64_t tensors = 0;
  int64_t with_shape = 0;
  int64_t with_layer = 0;
  int64_t outside_pool = 0;
};

std::vector<const Slot*> oldest_first(const journal::Reader& reader) {
  std::vector<const Slot*> slots;
  for (const Slot& slot : reader.slots()) {
    if (slot.kind != Kind::kPoolBlock) slots.push_back(&slot);
  }
  std::stable_sort(slots.begin(), slots.end(),
                   [](const Slot* a, const Slot* b) { return a->born < b->born; });
  return slots;
}

// Unknown if any pool's figure is, or if there is no pool.
Bytes sum_of(const std::vector<Pool>& pools, Bytes Pool::*figure) {
  Bytes sum;
  for (const Pool& pool : pools) {
    if (!(pool.*figure)) return std::nullopt;
    sum = sum.value_or(0) + *(pool.*figure);
  }
  return sum;
}

class Replay {
 public:
  Replay(const journal::Reader& reader, Symbolizer& symbols)
      : reader_(reader),
        header_(reader.header()),
        slots_(oldest_first(reader)),
        origins_(reader, symbols, slots_) {}

  Request request(const journal::Request& asked) {
    Request request{std::nullopt, asked.is_approximate != 0, origins_.of(asked.tag),
                    Text(reader_.text(asked.node)), phase_name(asked.phase)};
    if (asked.bytes != journal::kUnknown) request.bytes = asked.bytes;
    return request;
  }

  std::vector<OtherRequest> other_requests(const journal::Oom& oom) {
    std::vector<OtherRequest> others;
    for (const auto& other : reader_.list<journal::OtherRequest>(oom.others)) {
      others.push_back({gpu_of(other.device), request(other.request)});
    }
    return others;
  }

  Moment moment(const journal::Moment& at) {
    const journal::Device& device = header_.devices[at.device];
    Moment moment;
    moment.gpu = gpu_of(at.device);
    if (device.name[0] != '\0') moment.device_name = journal::field_text(device.name);
    moment.uuid = uuid_text(device);
    if (at.step != 0) moment.step = at.step;
    Totals totals;
    moment.allocations = live_allocations(at, totals);
    moment.layers = sum_by_layer(moment.allocations);
    moment.pools = pools(at);
    moment.ledger = ledger(at, totals, moment.pools);
    moment.coverage = coverage(totals, moment.pools);
    return moment;
  }

 private:
  std::vector<Pool> pools(const journal::Moment& at) const {
    std::vector<Pool> found;
    for (int i = 0; i < journal::kMaxPools; ++i) {
      const journal::Pool& pool = header_.devices[at.device].pools[i];
      const auto [reserved, used] = at.pool_bytes[i];
      // A pool with no figures yet began after this moment.
      if (pool.framework == journal::Framework::kNone || !(known(reserved) || known(used)))
        continue;
      found.push_back({framework_name(pool.framework), Text(reader_.text(pool.name)),
                       known(reserved), known(used), known(pool.limit)});
    }
    return found;
  }

  std::vector<Allocation> live_allocations(const journal::Moment& at, Totals& totals) {
    std::vector<Allocation> groups;
    // Most slots repeat a tag byte for byte, and that is much cheaper to see than an equal origin.
    std::unordered_map<std::string_view, size_t> by_tag;
    std::map<std::pair<std::string_view, Origin>, size_t> by_meaning;
    for (const Slot* slot : slots_) {
      if (slot->device != at.device || !slot->live_at(at.clock)) continue;
      const journal::Tag& tag = slot->tag;
      const auto [place, is_new] =
          by_tag.try_emplace({reinterpret_cast<const char*>(&tag), sizeof tag});
      if (is_new) {
        const Allocation empty{0, 0, 0, role_name(tag.role), origins_.of(tag)};
        place->second =
            by_meaning.try_emplace({empty.role, empty.origin}, groups.size()).first->second;
        if (place->second == groups.size()) groups.push_back(empty);
      }
      Allocation& group = groups[place->second];
      const auto bytes = static_cast<int64_t>(slot->bytes);
      group.bytes += bytes;
      ++group.count;
      group.largest_bytes = std::max(group.largest_bytes, bytes);
      if (slot->kind != Kind::kTensor) {
        totals.outside_pool += bytes;
        continue;
      }
      totals.tensors += bytes;
      if (group.origin.shape || tag.role == journal::Role::kWorkspace) totals.with_shape += bytes;
      const bool outside_any_layer = tag.layer == 0 && !group.origin.stack->empty();
      if (tag.layer_missed == 0 && (group.origin.layer || outside_any_layer))
        totals.with_layer += bytes;
    }
    largest_first(groups);
    return groups;
  }

  Ledger ledger(const journal::Moment& at, const Totals& totals,
                const std::vector<Pool>& pools) const {
    Ledger rows;
    rows.capacity = known(header_.devices[at.device].capacity);
    rows.free = known(at.free);
    rows.limit = sum_of(pools, &Pool::limit);
    rows.outside_pool = totals.outside_pool;
    if (!pools.empty() || !hides_a_pool(header_.gaps)) {
      rows.tensors = totals.tensors;
      rows.pool_unused = 0;
      for (const Pool& pool : pools) {
        if (pool.reserved && pool.used) *rows.pool_unused += *pool.reserved - *pool.used;
      }
    }
    // On the host, the pools' limits stand in for a card.
    if (at.device == journal::kHostDevice && rows.limit) {
      rows.capacity = rows.limit;
      if (const Bytes reserved = sum_of(pools, &Pool::reserved))
        rows.free = *rows.limit - *reserved;
    }
    if (rows.capacity) {
      rows.unexplained = *rows.capacity - rows.free.value_or(0) - rows.tensors.value_or(0) -
                         rows.pool_unused.value_or(0) - totals.outside_pool;
    }
    return rows;
  }

  Coverage coverage(const Totals& totals, const std::vector<Pool>& pools) const {
    Coverage seen;
    if (totals.tensors > 0) {
      const auto all = static_cast<double>(totals.tensors);
      seen.shape = static_cast<double>(totals.with_shape) / all;
      seen.layer = static_cast<double>(totals.with_layer) / all;
    }
    if (!reader_.damage().empty()) seen.missing.push_back(reader_.damage());
    for (const std::string_view gap : gap_sentences(header_.gaps)) seen.missing.emplace_back(gap);
    if (const int64_t unseen = sum_of(pools, &Pool::used).value_or(0) - totals.tensors;
        unseen > 0) {
      seen.missing.push_back(fmt::format("the framework counts {} of tensors that are not listed",
                                         format_size(static_cast<double>(unseen))));
    }
    return seen;
  }

  const journal::Reader& reader_;
  const journal::Header& header_;
  std::vector<const Slot*> slots_;  // oldest first
  Origins origins_;
};

void describe_end(const journal::Header& header, Process& process) {
  process.succeeded = header.succeeded();
  switch (header.end) {
    case journal::End::kExited:
      process.exit_code = header.end_code;
      [[fallthrough]];
    case journal::End::kReplaced:
      process.ended = Ending::kExited;
      break;
    case journal::End::kSignal:
      process.signal = header.end_code;
      process.ended = header.end_code == SIGKILL ? Ending::kVanished : Ending::kSignal;
      break;
    default:
      process.ended = journal::is_running(header.identity) ? Ending::kRunning : Ending::kVanished;
  }
}

std::vector<std::string> command_of(const journal::Header& header) {
  std::vector<std::string> words;
  for (std::string_view rest(header.command, header.command_bytes); !rest.empty();) {
    const std::string& word = words.emplace_back(rest.substr(0, rest.find('\0')));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return words;
}

std::vector<Oom> failures(const journal::Header& header, Replay& replay, bool is_running) {
  std::map<uint64_t, const journal::Oom*> in_order;
  for (const journal::Oom& oom : header.ooms) {
    if (oom.clock != 0) in_order[oom.clock] = &oom;
  }
  std::vector<Oom> ooms;
  for (const auto& [clock, oom] : in_order) {
    const Outcome open = is_running ? Outcome::kPending : Outcome::kFatal;
    ooms.push_back({replay.moment(oom->moment), header.recovered(*oom) ? Outcome::kRecovered : open,
                    replay.request(oom->request), replay.other_requests(*oom),
                    oom->unix_nanoseconds, header.allocations - oom->allocations_before});
  }
  return ooms;
}

}  // namespace

Process replay(const journal::Reader& reader, std::string path, Symbolizer& symbols) {
  const journal::Header& header = reader.header();
  Process process;
  process.recording = std::move(path);
  process.pid = header.identity.pid;
  if (header.rank >= 0) process.rank = header.rank;
  process.host = journal::field_text(header.host);
  process.command = command_of(header);
  process.oom_count = header.oom_count;
  describe_end(header, process);

  Replay state(reader, symbols);
  process.ooms = failures(header, state, process.ended == Ending::kRunning);
  for (uint32_t index = 0; index < journal::kMaxDevices; ++index) {
    const journal::Device& device = header.devices[index];
    if (device.used == 0) continue;
    process.simulated |= journal::field_text(device.name).starts_with("Simulated");
    const Moment& last = process.last.emplace_back(
        state.moment({journal::kUnknown, device.free, device.pool_bytes, header.step, index}));
    journal::Moment at_peak = device.peaks[device.current_peak];
    at_peak.device = index;
    Moment peak = at_peak.clock != 0 ? state.moment(at_peak) : last;
    // The very last block may not have been counted towards the peak yet.
    if (last.live_bytes() > peak.live_bytes()) peak = last;
    process.peaks.push_back(std::move(peak));
  }
  return process;
}

}  // namespace whyoom::report
