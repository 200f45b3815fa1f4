#include "report/load/replay.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <sstream>

#include "journal/faults.h"
#include "journal/flat_map.h"
#include "report/load/ending.h"
#include "report/load/gaps.h"
#include "report/load/holdings.h"
#include "report/load/holes.h"
#include "report/load/ledger.h"
#include "report/load/libraries.h"
#include "report/load/origins.h"
#include "report/model/engine.h"
#include "report/model/segments.h"
#include "report/model/timeline.h"
#include "report/model/versions.h"

namespace whyoom::report {
namespace {

using journal::Kind;
using journal::Slot;

std::optional<int> gpu_of(uint32_t device) {
  return device < journal::kMaxGpus ? std::optional(static_cast<int>(device)) : std::nullopt;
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

// The tensor bytes that are live at a moment.
struct Totals {
  int64_t tensors = 0;
  int64_t with_shape = 0;
  int64_t with_layer = 0;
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

Birth birth_of(const Slot& slot, bool was_searched) {
  return {slot.step,
          slot.pass,
          slot.is_recorded != 0,
          slot.is_trained != 0,
          slot.holder,
          was_searched ? slot.holding : uint8_t{0}};
}

void add_birth(const Birth& birth, int64_t bytes, std::vector<Birth>& births) {
  const auto kind = [](const Birth& one) {
    return std::tie(one.is_recorded, one.is_trained, one.holder, one.holding);
  };
  auto like = births.rbegin();
  const auto is_of_its_pass = [&] {
    return like != births.rend() && like->step == birth.step && like->pass == birth.pass;
  };
  while (is_of_its_pass() && kind(*like) != kind(birth)) ++like;
  Birth& own = is_of_its_pass() ? *like : births.emplace_back(birth);
  own.bytes += bytes;
  ++own.count;
}

size_t hash_of(const Origin& origin) {
  uint64_t hash = journal::mix(reinterpret_cast<uintptr_t>(origin.stack.get()),
                               std::hash<Text>()(origin.layer));
  hash = journal::mix(hash + std::hash<Text>()(origin.model), std::hash<Text>()(origin.op));
  for (const int64_t length : origin.shape.value_or(Shape())) hash = journal::mix(hash, length);
  return hash;
}

class Replay {
 public:
  Replay(const journal::Reader& reader, Symbolizer& symbols, Detail detail,
         const Versions& versions)
      : detail_(detail),
        versions_(versions),
        reader_(reader),
        header_(reader.header()),
        slots_(oldest_first(reader)),
        origins_(reader, symbols, slots_) {}

  void go_on_in_outline() { detail_ = Detail::kOutline; }

  Request request(const journal::Request& asked) {
    Request request{std::nullopt,
                    asked.is_approximate != 0,
                    origins_.of(asked.tag),
                    Text(reader_.text(asked.node)),
                    Text(reader_.text(asked.call)),
                    asked.phase,
                    role_of(asked.tag),
                    asked.pool != journal::kNoPool ? asked.pool : -1};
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

  // `own` is the survey that was taken for this moment, if it has this moment's clock.
  Moment moment(const journal::Moment& at, const journal::Survey* own, bool is_failure) {
    const journal::Device& device = header_.devices[at.device];
    Moment moment;
    moment.gpu = gpu_of(at.device);
    if (device.name[0] != '\0') moment.device_name = journal::field_text(device.name);
    const bool is_slice =
        moment.device_name && moment.device_name->find(" MIG ") != std::string::npos;
    if (const Text digits = uuid_digits(device))
      moment.uuid = (is_slice ? "MIG-" : "GPU-") + *digits;
    if (at.step != 0) moment.step = at.step;
    Totals totals;
    Layout layout;
    std::vector<Allocation> groups = live_allocations(at, totals, layout.pieces);
    const std::vector<size_t> places = sort_in(std::move(groups), moment);
    if (detail_ == Detail::kFull) {
      for (Piece& piece : layout.pieces) piece.group = places[piece.group];
      layout.blocks = pool_blocks(at);
      moment.layout = std::make_shared<const Layout>(std::move(layout));
    }
    moment.layers = sum_by_layer(moment.allocations);
    moment.coverage = coverage(totals);

    const bool has_own =
        own != nullptr && own->clock == at.clock && own->sight != journal::Sight::kNone;
    std::optional<journal::Survey> survey;
    if (moment.gpu) survey = has_own ? *own : header_.surroundings.latest[at.device];
    // What is free changes too quickly to be taken from another moment.
    if (survey && !(has_own && is_failure)) survey->free = journal::kUnknown;
    settle_accounts(reader_, at,
                    survey && survey->sight != journal::Sight::kNone ? &*survey : nullptr, moment);
    return moment;
  }

  Fault fault(const journal::Fault& recorded) {
    constexpr int64_t kLittle = 256 << 20;
    const journal::FaultKind* kind = journal::find_fault(recorded.code);
    Fault fault{recorded.code,
                kind != nullptr ? Text(kind->name) : std::nullopt,
                Text(reader_.text(recorded.call)),
                origins_.stack(recorded.stack),
                std::nullopt,
                moment(recorded.moment, &header_.surroundings.at_fault, true),
                recorded.unix_nanoseconds};
    const Ledger& ledger = fault.moment.ledger;
    if (ledger.free && ledger.capacity)
      fault.was_memory_short = *ledger.free < std::min(kLittle, *ledger.capacity / 20);
    return fault;
  }

 private:
  // Largest first. Gives each group's place among the moment's allocations, if it is one of them.
  static std::vector<size_t> sort_in(std::vector<Allocation> groups, Moment& moment) {
    using journal::Memory;
    std::vector<size_t> order(groups.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t i) { return -groups[i].bytes; });
    std::vector<size_t> places(groups.size());
    for (const size_t i : order) {
      Allocation& group = groups[i];
      places[i] = moment.allocations.size();
      if (group.block == Memory::kAsleep) {
        moment.asleep += group.bytes;
        continue;
      }
      OffCard* off_card = group.block == Memory::kManaged    ? &moment.managed
                          : group.block == Memory::kImported ? &moment.imported
                          : group.block == Memory::kPinned   ? &moment.pinned
                                                             : nullptr;
      if (off_card != nullptr) off_card->bytes += group.bytes;
      (off_card != nullptr ? off_card->allocations : moment.allocations)
          .push_back(std::move(group));
    }
    return places;
  }

  // Only a plain block's key is its address.
  std::vector<Piece> pool_blocks(const journal::Moment& at) const {
    std::vector<Piece> blocks;
    for (const Slot& slot : reader_.slots()) {
      if (slot.kind == Kind::kPoolBlock && slot.memory == journal::Memory::kPlain &&
          slot.device == at.device && slot.live_at(at.clock))
        blocks.push_back({slot.address, static_cast<int64_t>(slot.bytes), slot.born, 0, slot.pool});
    }
    return blocks;
  }

  Allocation empty_group(const Slot& slot) {
    // A block's role comes from its stack.
    const bool is_plain = detail_ == Detail::kOutline && slot.kind == Kind::kTensor;
    Allocation group{0, 0, 0, role_of(slot.tag), origins_.of(is_plain ? journal::Tag{} : slot.tag)};
    if (slot.kind != Kind::kTensor) group.block = slot.memory;
    if (group.block && group.origin.library) group.role = role_in(*group.origin.library);
    if (is_engines_weight(group.origin)) group.role = Role::kParameter;
    if (is_cache(group.origin)) group.role = Role::kCache;
    return group;
  }

  std::vector<Allocation> live_allocations(const journal::Moment& at, Totals& totals,
                                           std::vector<Piece>& pieces) {
    std::vector<Allocation> groups;
    const bool was_searched = latest_search(header_).clock == at.clock;
    // Most slots repeat a tag byte for byte, and that is much cheaper to see than an equal origin.
    std::map<int, std::unordered_map<std::string_view, size_t>> by_kind_and_tag;
    const auto hash = [&](size_t one) { return hash_of(groups[one].origin); };
    const auto is_alike = [&](size_t a, size_t b) {
      return std::tie(groups[a].block, groups[a].role, groups[a].origin) ==
             std::tie(groups[b].block, groups[b].role, groups[b].origin);
    };
    std::unordered_set<size_t, decltype(hash), decltype(is_alike)> by_meaning(0, hash, is_alike);
    for (const Slot* slot : slots_) {
      if ((slot->device != at.device && slot->memory != journal::Memory::kPinned) ||
          !slot->live_at(at.clock))
        continue;
      const journal::Tag& tag = slot->tag;
      const int kind = slot->kind == Kind::kTensor ? -1 : static_cast<int>(slot->memory);
      const auto [place, is_new] = by_kind_and_tag[kind].try_emplace(
          detail_ == Detail::kOutline && kind < 0
              ? name_of(tag.role)
              : std::string_view(reinterpret_cast<const char*>(&tag), sizeof tag));
      if (is_new) {
        groups.push_back(empty_group(*slot));
        const auto [like, is_first] = by_meaning.insert(groups.size() - 1);
        place->second = *like;
        if (!is_first) groups.pop_back();
      }
      Allocation& group = groups[place->second];
      const auto bytes = static_cast<int64_t>(slot->bytes);
      group.bytes += bytes;
      ++group.count;
      if (detail_ == Detail::kFull && (slot->kind == Kind::kTensor || !is_off_card(slot->memory)))
        pieces.push_back({slot->address, bytes, slot->born, place->second, slot->pool});
      add_birth(detail_ == Detail::kFull ? birth_of(*slot, was_searched) : Birth{}, bytes,
                group.births);
      group.largest_bytes = std::max(group.largest_bytes, bytes);
      if (slot->kind != Kind::kTensor) continue;
      totals.tensors += bytes;
      if (group.origin.shape || tag.role == journal::Role::kWorkspace) totals.with_shape += bytes;
      const bool outside_any_layer = tag.layer == 0 && !group.origin.stack->empty();
      if (tag.layer_missed == 0 && (group.origin.layer || outside_any_layer))
        totals.with_layer += bytes;
    }
    return groups;
  }

  Coverage coverage(const Totals& totals) const {
    Coverage seen;
    if (totals.tensors > 0) {
      const auto all = static_cast<double>(totals.tensors);
      seen.shape = static_cast<double>(totals.with_shape) / all;
      seen.layer = static_cast<double>(totals.with_layer) / all;
    }
    if (!reader_.damage().empty()) seen.missing.push_back(reader_.damage());
    for (const std::string_view gap : gap_sentences(header_.gaps)) seen.missing.emplace_back(gap);
    for (std::string& sentence : untested(versions_)) seen.missing.push_back(std::move(sentence));
    seen.integrity = !reader_.damage().empty()   ? Integrity::kDamaged
                     : is_overfull(header_.gaps) ? Integrity::kOverfull
                                                 : Integrity::kWhole;
    return seen;
  }

  Detail detail_;
  const Versions& versions_;
  const journal::Reader& reader_;
  const journal::Header& header_;
  std::vector<const Slot*> slots_;  // oldest first
  Origins origins_;
};

std::vector<std::string> command_of(const journal::Header& header) {
  std::vector<std::string> words;
  for (std::string_view rest(header.command, header.command_bytes); !rest.empty();) {
    const std::string& word = words.emplace_back(rest.substr(0, rest.find('\0')));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  // A process that has given itself a title leaves the rest blank.
  if (words.size() > 2 &&
      std::all_of(words.begin() + 1, words.end(), std::mem_fn(&std::string::empty)))
    words.resize(1);
  return words;
}

Versions versions_of(const journal::Header& header) {
  Versions versions;
  std::istringstream lines(std::string(journal::field_text(header.surroundings.versions)));
  for (std::string name, version; std::getline(lines, name, '\t') && std::getline(lines, version);)
    versions.emplace_back(name, version);
  if (header.cuda_version > 0)
    versions.emplace_back("driver's CUDA", fmt::format("{}.{}", header.cuda_version / 1000,
                                                       header.cuda_version % 1000 / 10));
  return versions;
}

std::map<std::string, std::string> settings_of(const journal::Header& header) {
  std::map<std::string, std::string> settings;
  std::istringstream lines(std::string(journal::field_text(header.settings)));
  for (std::string name, value; std::getline(lines, name, '=') && std::getline(lines, value);)
    settings[name] = value;
  return settings;
}

// A truncated recording may have its failures and lack its devices' counts.
uint64_t allocation_count(const journal::Header& header) {
  uint64_t count = header.allocations();
  for (const journal::Oom& oom : header.ooms) {
    if (oom.clock != 0) count = std::max(count, oom.allocations_before);
  }
  return count;
}

std::vector<Oom> failures(const journal::Reader& reader, Replay& replay, bool is_running) {
  const journal::Header& header = reader.header();
  std::map<uint64_t, const journal::Oom*> in_order;
  for (const journal::Oom& oom : header.ooms) {
    if (oom.clock != 0) in_order[oom.clock] = &oom;
  }
  std::vector<Oom> ooms;
  for (const auto& [clock, oom] : in_order) {
    const Outcome open = is_running ? Outcome::kPending : Outcome::kFatal;
    ooms.push_back(
        {replay.moment(oom->moment, &header.surroundings.at_ooms[oom - header.ooms], true),
         header.recovered(*oom) ? Outcome::kRecovered : open, replay.request(oom->request),
         replay.other_requests(*oom), oom->unix_nanoseconds,
         allocation_count(header) - oom->allocations_before, largest_hole(reader, *oom),
         oom->history, oom->loop, Text(reader.text(oom->loop.optimizer)),
         reader.shape(oom->loop.input), reader.shape(oom->loop.largest_input)});
    ooms.back().is_refusal = oom->clock == header.engine.refusal_clock;
    ooms.back().holdings = holdings_at(reader, *oom);
    if (reader.damage().empty() && !hides_memory(header.gaps))
      ooms.back().unreleased = unreleased_bytes(reader, *oom);
  }
  return ooms;
}

}  // namespace

Process replay(const journal::Reader& reader, std::string path, Symbolizer& symbols,
               Detail detail) {
  const journal::Header& header = reader.header();
  Process process;
  process.recording = std::move(path);
  process.pid = header.identity.pid;
  if (header.rank >= 0) process.rank = header.rank;
  process.is_outline = detail == Detail::kOutline;
  if (const auto size = static_cast<int>(header.launch.world_size); size > 0)
    process.world_size = size;
  if (header.launch.job[0] != '\0') process.job = journal::field_text(header.launch.job);
  process.restarts = header.launch.restarts;
  process.step = header.step;
  process.input = reader.shape(header.loop.input);
  process.host = journal::field_text(header.host);
  process.command = command_of(header);
  process.oom_count = header.oom_count;
  process.allocation_count = allocation_count(header);
  process.samples = process.is_outline ? thinned(reader.samples()) : reader.samples();
  describe_end(reader, process);

  symbols.offer(reader.symbols());
  process.versions = versions_of(header);
  Replay state(reader, symbols, detail == Detail::kOutline ? detail : Detail::kFull,
               process.versions);
  process.ooms = failures(reader, state, process.ended == Ending::kRunning);
  if (process.has_lost_failure()) process.succeeded = false;
  if (header.fault.clock != 0) process.fault = state.fault(header.fault);
  if (detail == Detail::kFailures) state.go_on_in_outline();
  process.device_count = header.device_count;
  process.settings = settings_of(header);
  process.engine = header.engine;
  for (uint32_t index = 0; index < journal::kMaxDevices; ++index) {
    const journal::Device& device = header.devices[index];
    if (device.used == 0) continue;
    process.simulated |= journal::field_text(device.name).starts_with("Simulated");
    const Moment& last = process.last.emplace_back(state.moment(
        {journal::kUnknown, device.free, device.pool_bytes, header.step, index}, nullptr, false));
    journal::Moment at_peak = device.peaks[device.current_peak];
    at_peak.device = index;
    Moment peak =
        at_peak.clock != 0
            ? state.moment(
                  at_peak,
                  index < journal::kMaxGpus ? &header.surroundings.at_peaks[index] : nullptr, false)
            : last;
    // The very last block may not have been counted towards the peak yet.
    if (last.live_bytes() > peak.live_bytes()) peak = last;
    process.peaks.push_back(std::move(peak));
  }
  return process;
}

}  // namespace whyoom::report
