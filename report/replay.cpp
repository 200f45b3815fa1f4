#include "report/replay.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "journal/process.h"
#include "report/sizes.h"
#include "report/stacks.h"

namespace whyoom::report {
namespace {

using journal::Gap;
using journal::Id;
using journal::Kind;
using journal::Slot;

// In the order of journal::Role and journal::Phase.
constexpr std::string_view kRoles[] = {"other",      "parameter", "gradient",  "optimizer",
                                       "activation", "input",     "workspace", "communication"};
constexpr std::string_view kPhases[] = {"", "forward", "backward", "optimizer"};

constexpr std::pair<Gap, std::string_view> kGaps[] = {
    {Gap::kJournalFull, "the recording could not grow, so later allocations or names are missing"},
    {Gap::kHostMemory, "the host ran out of memory, so later allocations are missing"},
    {Gap::kNoDriver, "the driver gave no device for some blocks, which are listed under GPU 0"},
    {Gap::kTooManyDevices, "devices after the first 32 were not recorded"},
    {Gap::kTooManyDefinitions, "the job has more than 8 CUDA runtimes, and some were not hooked"},
    {Gap::kUnknownPython, "this build of Python is unknown to whyoom: no Python lines or layers"},
    {Gap::kPoolUnseen, "PyTorch reported no tensors, so at most the blocks of its pool are listed"},
    {Gap::kTensorLayout, "this PyTorch's tensors could not be read, so some roles are missing"},
    {Gap::kShapesUnseen,
     "this PyTorch makes tensors in a way unknown to whyoom, so shapes are missing"},
    {Gap::kCompiledCode,
     "layers inside compiled or scripted code are listed under the module around them"},
};

template <typename Enum, size_t N>
std::string_view name_of(Enum value, const std::string_view (&names)[N]) {
  const auto index = static_cast<size_t>(value);
  return names[index < N ? index : 0];
}

Bytes known(uint64_t bytes) {
  return bytes == journal::kUnknown ? std::nullopt : Bytes(static_cast<int64_t>(bytes));
}

Text uuid_text(const journal::Device& device) {
  const uint8_t* id = device.uuid;
  if (std::all_of(id, id + 16, [](uint8_t byte) { return byte == 0; })) return std::nullopt;
  const auto part = [&](int from, int to) { return fmt::join(id + from, id + to, ""); };
  return fmt::format("GPU-{:02x}-{:02x}-{:02x}-{:02x}-{:02x}", part(0, 4), part(4, 6), part(6, 8),
                     part(8, 10), part(10, 16));
}

template <typename Item>
void largest_first(std::vector<Item>& items) {
  std::stable_sort(items.begin(), items.end(),
                   [](const Item& a, const Item& b) { return a.bytes > b.bytes; });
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

class Replay {
 public:
  Replay(const journal::Reader& reader, Symbolizer& symbols)
      : reader_(reader), header_(reader.header()), stacks_(reader, symbols) {
    for (const Slot& slot : reader.slots()) {
      if (slot.kind != Kind::kPoolBlock) slots_.push_back(&slot);
    }
    std::stable_sort(slots_.begin(), slots_.end(),
                     [](const Slot* a, const Slot* b) { return a->born < b->born; });
    name_models();
  }

  Origin origin(const journal::Tag& tag) {
    const auto layer = reader_.entry<journal::Layer>(tag.layer);
    const auto model = layer ? models_.find(layer->model) : models_.end();
    return {reader_.shape(tag),
            Text(reader_.text(tag.dtype)),
            model != models_.end() ? Text(model->second) : std::nullopt,
            layer ? Text(reader_.text(layer->name)) : std::nullopt,
            Text(reader_.text(tag.op)),
            stacks_.at(tag.stack)};
  }

  Moment moment(const journal::Moment& at) {
    const journal::Device& device = header_.devices[at.device];
    Moment moment;
    moment.device = static_cast<int>(at.device);
    if (device.name[0] != '\0') moment.device_name = journal::field_text(device.name);
    moment.uuid = uuid_text(device);
    if (at.step != 0) moment.step = at.step;
    Totals totals;
    moment.allocations = live_allocations(at, totals);
    moment.layers = sum_by_layer(moment.allocations);
    moment.ledger = ledger(at, totals);
    moment.coverage = coverage(at, totals);
    return moment;
  }

 private:
  bool has(Gap gap) const { return (header_.gaps >> static_cast<int>(gap) & 1) != 0; }

  // Models of one class are numbered in the order in which they first took memory.
  void name_models() {
    std::map<std::string, std::vector<Id>> by_class;
    const auto meet = [&](const journal::Tag& tag) {
      const auto layer = reader_.entry<journal::Layer>(tag.layer);
      const auto model = layer ? reader_.entry<journal::Model>(layer->model) : std::nullopt;
      const auto name = model ? reader_.text(model->class_name) : std::nullopt;
      if (name && models_.emplace(layer->model, *name).second) {
        by_class[std::string(*name)].push_back(layer->model);
      }
    };
    for (const Slot* slot : slots_) meet(slot->tag);
    for (const journal::Oom& oom : header_.ooms) {
      if (oom.clock != 0) meet(oom.tag);
    }
    for (const auto& [name, ids] : by_class) {
      for (size_t i = 0; ids.size() > 1 && i < ids.size(); ++i) {
        models_[ids[i]] = fmt::format("{}#{}", name, i + 1);
      }
    }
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
        const Allocation empty{0, 0, 0, name_of(tag.role, kRoles), origin(tag)};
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

  Ledger ledger(const journal::Moment& at, const Totals& totals) const {
    Ledger rows;
    rows.capacity = known(header_.devices[at.device].capacity);
    rows.free = known(at.free);
    rows.outside_pool = totals.outside_pool;
    if (!has(Gap::kPoolUnseen)) {
      rows.tensors = totals.tensors;
      rows.pool_unused = known(at.pool_bytes).value_or(0) - known(at.pool_tensors).value_or(0);
    }
    if (rows.capacity) {
      rows.unexplained = *rows.capacity - rows.free.value_or(0) - rows.tensors.value_or(0) -
                         rows.pool_unused.value_or(0) - totals.outside_pool;
    }
    return rows;
  }

  Coverage coverage(const journal::Moment& at, const Totals& totals) const {
    Coverage seen;
    if (totals.tensors > 0) {
      const auto all = static_cast<double>(totals.tensors);
      seen.shape = static_cast<double>(totals.with_shape) / all;
      seen.layer = static_cast<double>(totals.with_layer) / all;
    }
    if (!reader_.damage().empty()) seen.missing.push_back(reader_.damage());
    for (const auto& [gap, text] : kGaps) {
      if (has(gap)) seen.missing.emplace_back(text);
    }
    if (const int64_t unseen = known(at.pool_tensors).value_or(0) - totals.tensors; unseen > 0) {
      seen.missing.push_back(fmt::format("the framework counts {} of tensors that are not listed",
                                         format_size(static_cast<double>(unseen))));
    }
    return seen;
  }

  const journal::Reader& reader_;
  const journal::Header& header_;
  Stacks stacks_;
  std::vector<const Slot*> slots_;  // oldest first
  std::map<Id, std::string> models_;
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
    const std::string_view phase = name_of(oom->phase, kPhases);
    const Outcome open = is_running ? Outcome::kPending : Outcome::kFatal;
    ooms.push_back({replay.moment(oom->moment), header.recovered(*oom) ? Outcome::kRecovered : open,
                    oom->bytes, replay.origin(oom->tag), phase.empty() ? std::nullopt : Text(phase),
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
    const Moment& last =
        process.last.emplace_back(state.moment({journal::kUnknown, device.free, device.pool_bytes,
                                                device.pool_tensors, header.step, index}));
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
