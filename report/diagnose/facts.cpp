#include "report/diagnose/facts.h"

#include <algorithm>
#include <set>

#include "report/model/step_need.h"

namespace whyoom::report {

int64_t bytes_of(const Parts& parts) {
  int64_t bytes = 0;
  for (const Part* part : parts) bytes += part->bytes();
  return bytes;
}

int64_t due_of(const Parts& parts) {
  int64_t bytes = 0;
  for (const Part* part : parts) bytes += part->due;
  return bytes;
}

int64_t count_of(const Parts& parts) {
  int64_t count = 0;
  for (const Part* part : parts) count += part->birth.count;
  return count;
}

const Part* largest_of(const Parts& parts) {
  std::map<const Allocation*, int64_t> sums;
  const Part* largest = nullptr;
  int64_t most = -1;
  for (const Part* part : parts) {
    if (const int64_t sum = sums[part->group.get()] += part->bytes(); sum > most) {
      most = sum;
      largest = part;
    }
  }
  return largest;
}

int64_t scaled(int64_t bytes, double factor) {
  constexpr double kLargest = 0x1p60;  // a few of these still add up
  return static_cast<int64_t>(std::clamp(static_cast<double>(bytes) * factor, -kLargest, kLargest));
}

Parts Facts::select(const Test& test) const {
  Parts found;
  for (const Part& part : parts) {
    if (test(part)) found.push_back(&part);
  }
  return found;
}

Parts Facts::in(Use use) const {
  return select([&](const Part& part) { return part.use == use; });
}

const Part* Facts::asked() const {
  const Program* program = oom.request.origin.program.get();
  const bool is_opened = program != nullptr && !program->values.empty();
  return !is_opened && !parts.empty() && parts.back().is_request ? &parts.back() : nullptr;
}

const Holding* Facts::holding_of(const Part& part) const {
  const size_t place = part.birth.holding;
  return oom.holdings && place != 0 && place <= oom.holdings->size() ? &(*oom.holdings)[place - 1]
                                                                     : nullptr;
}

const Holding* Facts::holding_of(const Parts& some) const {
  std::map<const Holding*, int64_t> sums;
  for (const Part* part : some) {
    if (const Holding* holding = holding_of(*part)) sums[holding] += part->bytes();
  }
  const auto most = std::ranges::max_element(sums, {}, [](const auto& sum) { return sum.second; });
  return most != sums.end() && most->second * 4 >= bytes_of(some) ? most->first : nullptr;
}

bool Facts::is_held(const Part& part, Through through) const {
  const Holding* holding = holding_of(part);
  return holding != nullptr && holding->through == through;
}

bool Facts::any_mentions(Words words) const {
  std::set<const Stack*> seen;
  return (has_failed() && mentions(oom.request.origin, words)) ||
         std::ranges::any_of(parts, [&](const Part& part) {
           return seen.insert(part.origin().stack.get()).second && mentions(part.origin(), words);
         });
}

bool Facts::is_training() const {
  if (oom.request.phase == Phase::kBackward) return true;
  // Checkpointing's first pass may record nothing.
  if (is(Framework::kPyTorch)) {
    return std::ranges::any_of(parts, [](const Part& part) {
      return part.use == Use::kFresh &&
             (part.birth.is_recorded || mentions(part.origin(), {"torch/utils/checkpoint.py"}));
    });
  }
  return std::ranges::any_of(parts, [](const Part& part) {
    return part.role() == Role::kGradient || part.role() == Role::kOptimizer;
  });
}

std::string Facts::jax_allocator() const {
  std::string name = setting("XLA_PYTHON_CLIENT_ALLOCATOR").value_or("default");
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name == "default" ? "bfc" : name;
}

bool Facts::jax_preallocates() const {
  const Text wish = setting("XLA_PYTHON_CLIENT_PREALLOCATE");
  return wish != "false" && wish != "False" && wish != "0" &&
         (jax_allocator() == "bfc" || jax_allocator() == "cuda_async");
}

Text Facts::setting(const std::string& name) const {
  const auto found = settings.find(name);
  return found != settings.end() ? Text(found->second) : std::nullopt;
}

bool Facts::is_at_least(std::string_view package, Version version) const {
  return version_of(versions, package).value_or(version) >= version;
}

Facts facts_of(const Process& process, const Oom& oom) {
  Facts facts;
  facts.oom = oom;
  facts.settings = process.settings;
  facts.versions = process.versions;
  facts.device_count = process.device_count;
  facts.engine = process.engine;
  for (const Oom& earlier : process.ooms) {
    const Phase phase = earlier.request.phase;
    if ((phase == Phase::kForward || phase == Phase::kBackward) &&
        earlier.loop.pass < oom.loop.pass && earlier.moment.gpu == oom.moment.gpu)
      facts.failed_passes.push_back(earlier.loop.pass);
  }
  const auto device = static_cast<uint32_t>(oom.moment.gpu.value_or(journal::kHostDevice));
  for (const journal::Sample& sample : process.samples) {
    // One with the failure's own count may be from after the job had let go of everything.
    if (sample.device == device &&
        (!oom.request.bytes ||
         sample.allocations + oom.allocations_after < process.allocation_count))
      facts.timeline.push_back(sample);
  }
  classify(facts);
  foresee(facts);
  if (const std::optional<StepNeed> finished = step_need(process, oom))
    facts.need = std::max(facts.need, finished->bytes - facts.ledger().context.value_or(0));
  return facts;
}

}  // namespace whyoom::report
