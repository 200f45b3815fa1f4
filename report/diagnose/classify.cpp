// Puts every byte of the ledger, and the request, into one class.
#include <algorithm>
#include <set>

#include "report/diagnose/facts.h"
#include "report/model/ranking.h"

namespace whyoom::report {
namespace {

using Groups = std::vector<Allocation>;

void find_room(Facts& facts) {
  const Moment& moment = facts.oom.moment;
  const Ledger& ledger = moment.ledger;
  const Pool* fullest = nullptr;
  for (const Pool& one : moment.pools) {
    if (one.place == facts.oom.request.pool) facts.pool = one;
    if (one.framework != Framework::kDriver &&
        (fullest == nullptr || one.reserved > fullest->reserved))
      fullest = &one;
  }
  if (facts.pool) fullest = &*facts.pool;
  if (fullest != nullptr) facts.framework = fullest->framework;

  facts.live = moment.live_bytes();
  facts.room = facts.live + ledger.pool_unused.value_or(0) + ledger.free.value_or(0);
  facts.whole = ledger.capacity.value_or(0);
  int64_t obtainable = ledger.free.value_or(0);
  if (const std::optional<Pool>& pool = facts.pool) {
    facts.idle = pool->reserved && pool->used ? *pool->reserved - *pool->used
                                              : ledger.pool_unused.value_or(0);
    obtainable += facts.idle;
    if (pool->limit && pool->used) {
      const int64_t below_limit = *pool->limit - *pool->used;
      obtainable = ledger.free                           ? std::min(obtainable, below_limit)
                   : pool->reserved && facts.is_from_log ? obtainable
                                                         : below_limit;
      facts.live = *pool->used;
      facts.room = facts.live + obtainable;
    }
    if (pool->limit > 0 && !facts.is_share_of_card(*pool->limit, 0.7)) facts.whole = *pool->limit;
  }
  facts.shortfall = std::max<int64_t>(facts.request - obtainable, 0);
}

// A model that fails while it is made or loaded is gone before anything can name its weights.
bool is_being_built(const Origin& origin) {
  return mentions(origin, {"from_pretrained", "add_weight", "transformers/core_model_loading.py",
                           "accelerate/utils/modeling.py"}) ||
         calls(origin, "nn/modules/module.py", "_apply") ||
         std::ranges::any_of(*origin.stack, [](const StackFrame& frame) {
           return frame.function == "__init__" && (contains(frame.file, "torch/nn/modules/") ||
                                                   contains(frame.file, "flax/nnx/nn/"));
         });
}

// JAX's arrays have no roles. Weights are what a function such as `init_params` computes.
bool is_initialized(const Origin& origin) {
  const auto is_init = [](const std::string& name) {
    const std::string own = name.substr(name.rfind('.') + 1);
    return own == "init" || own.starts_with("init_") || own.ends_with("_init") ||
           (own.find("create_") != std::string::npos && own.ends_with("state"));
  };
  return origin.op &&
         (is_init(*origin.op) || std::ranges::any_of(*origin.stack, [&](const StackFrame& frame) {
            return frame.is_python && is_init(frame.function.value_or(""));
          }));
}

void settle_roles(const Facts& facts, Groups& groups) {
  const Text& failed_op = facts.oom.request.origin.op;
  // What the step returned last time, and is given again.
  const auto is_carried = [&](const Allocation& group) {
    return failed_op && group.origin.op == failed_op && facts.oom.moment.step > 1U &&
           group.births.size() == 1 && group.births[0].step + 1 >= facts.step && group.count > 1 &&
           &group != &groups.back();
  };
  for (Allocation& group : groups) {
    if (group.role != Role::kOther || !group.is_tensor()) continue;
    if (facts.is(Framework::kJax) && mentions(group.origin, {"/optax/"}) &&
        !mentions(group.origin, {"/optax/losses/"})) {
      group.role = Role::kOptimizer;
    } else if (is_being_built(group.origin) ||
               (facts.is(Framework::kJax) && (is_initialized(group.origin) || is_carried(group)))) {
      group.role = Role::kParameter;
    }
  }
}

// What TensorFlow and XLA call workspace is not always scratch space.
void look_into_workspace(Facts& facts, Groups& groups) {
  Allocation& own = groups.back();
  const auto is_redzone = [](const StackFrame& frame) {
    return !frame.is_python && contains(frame.function, "Redzone");
  };
  if (std::ranges::any_of(*own.origin.stack, is_redzone)) {
    int64_t trial = 0;
    int64_t weight = 0;
    for (const Allocation& one : groups) {
      if (one.role == Role::kWorkspace) trial = std::max(trial, one.largest_bytes);
      if (one.role == Role::kParameter) weight = std::max(weight, one.largest_bytes);
    }
    facts.is_tuning = trial > 4 * weight;
    return;
  }
  // TensorFlow's generated kernels take raw memory for their result, and wrap it afterwards.
  constexpr std::string_view kWithScratch[] = {"onv",  "Cudnn", "MatMul", "FFT", "Norm",
                                               "TopK", "Sort",  "Xla",    "XLA", "Unique"};
  if (own.role == Role::kWorkspace && own.origin.op && !own.origin.program &&
      std::ranges::none_of(kWithScratch, [&](auto part) { return contains(own.origin.op, part); }))
    own.role = own.origin.layer ? Role::kActivation : Role::kOther;
}

// The request itself, or the values that a compiled program wanted it for.
void add_request(Facts& facts, Groups& groups) {
  const Request& request = facts.oom.request;
  const Allocation whole{
      facts.request,  1,
      facts.request,  request.role,
      request.origin, facts.pool ? std::nullopt : std::optional(journal::Memory::kPlain)};
  // A log may not say what a program's buffer was for.
  if (!request.origin.program || (facts.is_from_log && request.origin.program->values.empty())) {
    groups.push_back(whole);
    if (!facts.is(Framework::kPyTorch) && !facts.is_from_log) look_into_workspace(facts, groups);
    return;
  }
  // Those that the compiler made with no name are intermediate values too.
  for (Allocation& value : with_buffers_opened({whole})) {
    if (value.role == Role::kOther || value.origin.program) value.role = Role::kActivation;
    groups.push_back(std::move(value));
  }
}

class Sorter {
 public:
  Sorter(const Facts& facts, const Groups& groups) : facts_(facts) {
    for (const Allocation& group : groups) {
      if (group.role != Role::kParameter) continue;
      sizes_.insert(elements_of(group.origin));
      layers_.emplace(group.origin.layer, elements_of(group.origin));
    }
  }

  Use use_of(const Allocation& group, const Birth& birth) const {
    if (group.role == Role::kCache && facts_.engine.name != Engine::Name::kNone) return Use::kCache;
    if (!group.is_tensor()) return Use::kBlocks;
    switch (group.role) {
      case Role::kParameter:
        return Use::kWeights;
      case Role::kOptimizer:
        return Use::kOptimizer;
      case Role::kCommunication:
        return Use::kBuckets;
      case Role::kWorkspace:
        if (!facts_.is_tuning && !group.origin.program) return Use::kScratch;
        return Use::kFresh;
      case Role::kGradient:
        if (is_like_a_weight(group.origin)) return Use::kGradients;
        [[fallthrough]];  // an activation's
      default:
        return birth.step < facts_.step ? Use::kOld : Use::kFresh;
    }
  }

 private:
  // Sharding and tied weights leave a gradient under another layer than its weight.
  bool is_like_a_weight(const Origin& origin) const {
    const int64_t elements = elements_of(origin);
    return layers_.contains({origin.layer, elements}) ||
           (rank_of(origin) <= 2 && sizes_.contains(elements) && !begins_with_the_batch(origin));
  }

  bool begins_with_the_batch(const Origin& origin) const {
    const std::optional<Shape>& input = facts_.oom.input;
    return input && input->size() > 1 &&
           (extent_of(origin, 0) == input->front() ||
            (input->front() > 0 && extent_of(origin, 0) / input->front() == (*input)[1]));
  }

  const Facts& facts_;
  std::set<int64_t> sizes_;
  std::set<std::pair<Text, int64_t>> layers_;
};

void add_row(Facts& facts, Use use, int64_t bytes, int pool = -1) {
  if (bytes == 0) return;
  const auto blank = std::make_shared<const Allocation>(Allocation{
      bytes, 1, bytes, Role::kOther, {{}, {}, {}, {}, {}, std::make_shared<const Stack>()}});
  facts.parts.push_back({use, blank, {.bytes = bytes}, false, 0, pool});
}

void add_rows(Facts& facts, const Groups& listed) {
  const Moment& moment = facts.oom.moment;
  const Ledger& ledger = moment.ledger;
  int64_t tensors = ledger.tensors.value_or(0);
  int64_t blocks = ledger.outside_pool.value_or(0);
  for (const Allocation& group : listed) (group.is_tensor() ? tensors : blocks) -= group.bytes;
  int64_t uncounted = -ledger.tensors.value_or(0);
  int64_t idle = ledger.pool_unused.value_or(0);
  for (const Pool& pool : moment.pools) {
    if (pool.framework != Framework::kDriver) uncounted += pool.used.value_or(0);
    if (!pool.reserved || !pool.used) continue;
    add_row(facts, Use::kIdle, *pool.reserved - *pool.used, pool.place);
    idle -= *pool.reserved - *pool.used;
  }
  uncounted = std::max<int64_t>(uncounted, 0);
  int64_t ranks = 0;
  for (const Neighbour& one : moment.neighbours) ranks += one.rank ? one.bytes.value_or(0) : 0;
  ranks = std::min(ranks, ledger.other_processes.value_or(0));
  add_row(facts, Use::kUnlisted, tensors + uncounted);
  add_row(facts, Use::kBlocks, blocks);
  add_row(facts, Use::kIdle, idle, facts.oom.request.pool);
  add_row(facts, Use::kContext, ledger.context.value_or(0));
  add_row(facts, Use::kOtherRanks, ranks);
  add_row(facts, Use::kStrangers, ledger.other_processes.value_or(0) - ranks);
  add_row(facts, Use::kUnexplained, ledger.unexplained.value_or(0) - uncounted);
  add_row(facts, Use::kFree, ledger.free.value_or(0));
}

// An input's first dimension, if the activations begin with it too.
std::optional<int64_t> batch_in(const Facts& facts) {
  const Part* input = largest_of(facts.select([](const Part& part) {
    return part.use == Use::kFresh && part.role() == Role::kInput && rank_of(part.origin()) > 1;
  }));
  const Parts activations = facts.select(
      [](const Part& part) { return part.use == Use::kFresh && part.role() == Role::kActivation; });
  const auto is_batch_of = [&](const std::optional<Shape>& shape) {
    if (!shape || shape->size() < 2 || shape->front() < 1) return false;
    int64_t exact = 0;
    int64_t multiple = 0;
    for (const Part* part : activations) {
      const int64_t rows = extent_of(part->origin(), 0);
      if (rows == 0 || rows % shape->front() != 0) continue;
      multiple += part->bytes();
      // A product's rows are often the batch times the length.
      if (rows == shape->front() || rows / shape->front() == (*shape)[1]) exact += part->bytes();
    }
    return exact * 3 > bytes_of(activations) && multiple >= scaled(bytes_of(activations), 0.8);
  };
  if (facts.loop().input_bytes != 0 && is_batch_of(facts.oom.input))
    return facts.oom.input->front();
  if (input != nullptr && is_batch_of(input->origin().shape)) return extent_of(input->origin(), 0);
  const Part* largest = largest_of(activations);
  return largest != nullptr && rank_of(largest->origin()) >= 3 &&
                 extent_of(largest->origin(), 0) == 1
             ? std::optional<int64_t>(1)
             : std::nullopt;
}

// The longest side of any matrix of weights, if only an embedding and a head have it.
int64_t vocabulary_in(const Facts& facts) {
  constexpr int64_t kLongerThanAnyHiddenLayer = 30000;
  int64_t longest = 0;
  int64_t width = 0;
  int64_t count = 0;
  for (const Part* part : facts.in(Use::kWeights)) {
    if (rank_of(part->origin()) != 2) continue;
    const int64_t rows = extent_of(part->origin(), 0);
    const int64_t columns = extent_of(part->origin(), 1);
    if (std::max(rows, columns) > longest) {
      longest = std::max(rows, columns);
      width = std::min(rows, columns);
      count = 0;
    }
    if (std::max(rows, columns) == longest) count += part->birth.count;
  }
  const bool stands_out =
      longest >= kLongerThanAnyHiddenLayer || (longest >= 4096 && longest / 5 >= width);
  return stands_out && count <= 3 ? longest : 0;
}

}  // namespace

void classify(Facts& facts) {
  constexpr uint64_t kLargest = uint64_t{1} << 60;  // keeps sums from overflowing
  const Moment& moment = facts.oom.moment;
  facts.step = moment.step.value_or(moment.traced_step);
  facts.request = static_cast<int64_t>(std::min(facts.oom.request.bytes.value_or(0), kLargest));
  find_room(facts);
  // One that logs nothing still shows in the stacks.
  if (facts.engine.name == Engine::Name::kNone && facts.has_failed())
    facts.engine.name = engine_of(facts.oom.request.origin);

  const Integrity integrity = moment.coverage.integrity;
  Groups groups =
      integrity == Integrity::kDamaged ? Groups() : with_buffers_opened(moment.allocations);
  facts.lines = Lines(groups);
  add_rows(facts, groups);
  if (integrity != Integrity::kWhole) {
    facts.missing = facts.bytes_in(Use::kUnlisted) + std::abs(facts.bytes_in(Use::kUnexplained));
  }
  const size_t held = groups.size();
  if (facts.has_failed() && (facts.request != 0 || facts.is_from_log || facts.oom.is_refusal))
    add_request(facts, groups);
  settle_roles(facts, groups);
  const Sorter sorter(facts, groups);
  for (size_t i = 0; i < groups.size(); ++i) {
    std::vector<Birth> births = std::move(groups[i].births);
    const auto group = std::make_shared<const Allocation>(std::move(groups[i]));
    // What is left of an opened buffer has less than its births.
    if (births.empty() || group->origin.program) {
      births = {{.step = facts.step,
                 .pass = facts.loop().pass,
                 .bytes = group->bytes,
                 .count = group->count}};
    }
    for (const Birth& birth : births)
      facts.parts.push_back({sorter.use_of(*group, birth), group, birth, i >= held});
  }
  facts.batch = batch_in(facts);
  facts.vocabulary = vocabulary_in(facts);
}

}  // namespace whyoom::report
