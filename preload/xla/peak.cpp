#include "preload/xla/peak.h"

#include <algorithm>
#include <map>

namespace whyoom::xla {
namespace {

constexpr size_t kNone = SIZE_MAX;
constexpr int kDeepestCall = 16;

// The values that an instruction's result is, or has in its tuple.
struct Contents {
  size_t value = kNone;
  std::vector<Contents> elements;
};

struct Life {
  Result result;
  Value value;
  size_t first;
  size_t last;
  bool counts;
};

struct Peak {
  uint64_t bytes = 0;
  std::vector<Value> values;
};

bool is_one_of(std::string_view opcode, std::initializer_list<std::string_view> opcodes) {
  return std::ranges::find(opcodes, opcode) != opcodes.end();
}

class Search {
 public:
  Search(const Module& module, const Temporaries& temporaries)
      : module_(module), temporaries_(temporaries) {}

  const Peak& peak_of(int64_t computation, int depth);
  // Of the computations that peak_of has been through. Null if there is none.
  const Value* value_of(const Result& result) const {
    const auto found = values_.find(result);
    return found != values_.end() ? &found->second : nullptr;
  }
  Source source_of_fusion(const Instruction& fusion) const;
  bool may_be_temporary(const Instruction& instruction) const {
    return temporaries_.instructions.empty() || temporaries_.instructions.contains(instruction.id);
  }

 private:
  const Module& module_;
  const Temporaries& temporaries_;
  std::unordered_map<int64_t, Peak> peaks_;
  std::map<Result, Value> values_;
};

// The lives of one computation's values, in turns of its schedule.
class Lives {
 public:
  Lives(const Search& search, const Computation& computation) : search_(search) {
    for (const Instruction& instruction : computation.instructions) {
      for (const int64_t operand : instruction.operands) {
        for_each_life(results_[operand], [&](Life& life) { life.last = turn_; });
      }
      note_source(instruction);
      results_[instruction.id] = result_of(instruction);
      ++turn_;
    }
    // What it returns lies in the outputs' memory, or in the state of the loop around it.
    for_each_life(results_[computation.root], [](Life& life) { life.counts = false; });
  }

  const std::vector<Life>& all() const { return lives_; }

 private:
  template <typename Visit>
  void for_each_life(const Contents& contents, Visit visit) {
    if (contents.value != kNone) visit(lives_[contents.value]);
    for (const Contents& element : contents.elements) for_each_life(element, visit);
  }

  void note_source(const Instruction& instruction) {
    Source source = instruction.source;
    if (source.op_name.empty() && instruction.opcode == "fusion")
      source = search_.source_of_fusion(instruction);
    const bool is_borrowed = source.op_name.empty();
    for (const int64_t operand : instruction.operands) {
      if (source.op_name.empty()) source = sources_[operand].first;
    }
    sources_[instruction.id] = {source, is_borrowed};
  }

  Contents result_of(const Instruction& instruction) {
    const std::string_view opcode = instruction.opcode;
    if (is_one_of(opcode, {"parameter", "constant"})) return {};
    const Contents none;
    const Contents& first = instruction.operands.empty() ? none : results_[instruction.operands[0]];
    if (is_one_of(opcode, {"bitcast", "while", "add-dependency", "opt-barrier"}) ||
        opcode.ends_with("-done")) {
      return first;
    }
    if (opcode == "get-tuple-element") {
      return instruction.tuple_index < first.elements.size()
                 ? first.elements[instruction.tuple_index]
                 : none;
    }
    if (opcode != "tuple") return make(instruction, read_shape(instruction.shape), {}, false);
    Contents tuple;
    for (const int64_t operand : instruction.operands) tuple.elements.push_back(results_[operand]);
    return tuple;
  }

  Contents make(const Instruction& instruction, const Shape& shape,
                const std::vector<int64_t>& index, bool is_last_of_tuple) {
    Contents made;
    for (const Shape& element : shape.elements) {
      std::vector<int64_t> inner = index;
      inner.push_back(static_cast<int64_t>(made.elements.size()));
      made.elements.push_back(
          make(instruction, element, inner, &element == &shape.elements.back()));
    }
    if (shape.bytes == 0) return made;
    const auto& [source, is_borrowed] = sources_[instruction.id];
    const bool is_scratch = is_last_of_tuple && instruction.opcode == "custom-call" &&
                            shape.dimensions.size() == 1 && shape.dtype.ends_with("int8");
    made.value = lives_.size();
    lives_.push_back({{instruction.id, index},
                      {shape, source, instruction.opcode, is_borrowed, is_scratch},
                      turn_,
                      turn_,
                      search_.may_be_temporary(instruction)});
    return made;
  }

  const Search& search_;
  size_t turn_ = 0;
  std::vector<Life> lives_;
  std::unordered_map<int64_t, Contents> results_;
  std::unordered_map<int64_t, std::pair<Source, bool>> sources_;
};

Source Search::source_of_fusion(const Instruction& fusion) const {
  Source last;
  for (const int64_t id : fusion.called) {
    for (const Instruction& inner : module_.computation(id).instructions) {
      if (!inner.source.op_name.empty() && inner.opcode != "parameter") last = inner.source;
    }
  }
  return last;
}

const Peak& Search::peak_of(int64_t id, int depth) {
  const auto [place, is_new] = peaks_.try_emplace(id);
  Peak& known = place->second;
  if (!is_new || depth > kDeepestCall) return known;

  const Computation computation = module_.computation(id);
  const Lives lives(*this, computation);
  std::vector<uint64_t> change(computation.instructions.size() + 1);
  for (const Life& life : lives.all()) {
    if (!temporaries_.at_peak.empty()) values_.emplace(life.result, life.value);
    if (!life.counts) continue;
    change[life.first] += life.value.shape.bytes;
    change[life.last + 1] -= life.value.shape.bytes;
  }
  const Peak nothing;
  const Peak* inside_at_peak = &nothing;
  uint64_t live = 0;
  uint64_t most = 0;
  size_t peak_turn = 0;
  for (size_t turn = 0; turn < computation.instructions.size(); ++turn) {
    live += change[turn];
    const Instruction& instruction = computation.instructions[turn];
    const Peak* inside = &nothing;
    if (is_one_of(instruction.opcode, {"while", "call", "conditional", "async-start"})) {
      for (const int64_t called : instruction.called) {
        const Peak& callee = peak_of(called, depth + 1);
        if (callee.bytes > inside->bytes) inside = &callee;
      }
    }
    if (live + inside->bytes <= most) continue;
    most = live + inside->bytes;
    peak_turn = turn;
    inside_at_peak = inside;
  }
  known = {most, inside_at_peak->values};
  for (const Life& life : lives.all()) {
    if (life.counts && life.first <= peak_turn && peak_turn <= life.last)
      known.values.push_back(life.value);
  }
  return known;
}

}  // namespace

std::vector<Value> values_at_peak(const Module& module, const Temporaries& temporaries) {
  Search search(module, temporaries);
  const Peak& by_schedule = search.peak_of(module.entry, 0);
  std::vector<Value> values;
  for (const std::vector<Result>& holders : temporaries.at_peak) {
    const auto latest = std::find_if(holders.rbegin(), holders.rend(), [&](const Result& result) {
      return search.value_of(result) != nullptr;
    });
    if (latest != holders.rend()) values.push_back(*search.value_of(*latest));
  }
  if (values.empty()) values = by_schedule.values;
  std::ranges::stable_sort(values, std::greater(),
                           [](const Value& value) { return value.shape.bytes; });
  std::vector<Value> fitting;
  uint64_t room = temporaries.bytes;
  for (Value& value : values) {
    if (value.shape.bytes > room) continue;
    room -= value.shape.bytes;
    fitting.push_back(std::move(value));
  }
  return fitting;
}

}  // namespace whyoom::xla
