#include "report/explain/facts.h"

#include <algorithm>

#include "report/explain/names.h"
#include "report/model/user_line.h"

namespace whyoom::report::explain {
namespace {

constexpr int kOwnPool = 0;
constexpr int kSecondPool = 1;

Framework framework_of(const Event& event, const Findings& findings) {
  const Source source = event.message->source;
  if (source == Source::kPyTorch || passes_through(event, "/torch/", ""))
    return Framework::kPyTorch;
  if (findings.shows(Setting::kJax) || passes_through(event, "/jax/", "")) return Framework::kJax;
  return source == Source::kTensorFlow || source == Source::kXla || findings.facts[Field::kPool] ||
                 passes_through(event, "/tensorflow/", "")
             ? Framework::kTensorFlow
             : Framework::kNone;
}

void add_settings(const Event& event, const Findings& findings, Facts& facts) {
  constexpr std::tuple<Setting, const char*, const char*> kVariables[] = {
      {Setting::kMaxSplitSize, "PYTORCH_CUDA_ALLOC_CONF", "max_split_size_mb"},
      {Setting::kExpandableSegments, "PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"},
      {Setting::kAsyncAllocator, "TF_GPU_ALLOCATOR", "cuda_malloc_async"},
      {Setting::kMemoryGrowth, "TF_FORCE_GPU_ALLOW_GROWTH", "true"},
      {Setting::kMemoryGrowth, "XLA_PYTHON_CLIENT_PREALLOCATE", "false"}};
  const bool cannot_expand = findings.shows(Setting::kNoExpandableSegments);
  for (const auto& [setting, name, value] : kVariables) {
    if (findings.shows(setting) && !(setting == Setting::kExpandableSegments && cannot_expand))
      facts.settings[name] = value;
  }
  // The oldest that words its message so, and has these options.
  const bool is_recent = event.snapshot.has_wording_of_pytorch_2_1;
  facts.versions = {{"PyTorch", is_recent && !cannot_expand                              ? "2.1"
                                : is_recent || findings.shows(Setting::kHasMaxSplitSize) ? "1.10"
                                                                                         : "1.0"}};
}

Request request_in(const Event& event) {
  Request request = request_of(event);
  Stack stack = *request.origin.stack;
  for (StackFrame& frame : stack) {
    frame.file = with_forward_slashes(frame.file);
  }
  request.origin.stack = std::make_shared<const Stack>(std::move(stack));
  const bool is_initializer = contains(event.node, "Initializer") && !contains(event.node, "Adam");
  request.role = event.kind == Kind::kScratch ? Role::kWorkspace
                 : request.phase == Phase::kOptimizer || passes_through(event, "optimizer", "build")
                     ? Role::kOptimizer
                 : is_initializer ? Role::kParameter
                                  : Role::kOther;
  if (event.kind == Kind::kInPool || event.kind == Kind::kScratch) request.pool = kOwnPool;
  return request;
}

// XLA asks once for all the temporaries of a program, and may name the largest of them.
void open_program(const Event& event, Facts& facts) {
  Request& request = facts.oom.request;
  const std::string op = request.origin.op.value_or("");
  const bool is_program =
      facts.is(Framework::kJax) ||
      (facts.is(Framework::kTensorFlow) && !event.shape &&
       (op.empty() || op.starts_with("__inference") || contains(op, "PartitionedCall") ||
        contains(op, "Xla") || event.peak_buffer));
  if (!is_program || event.kind != Kind::kInPool || !event.request) return;
  if (!event.peak_buffer) {
    request.origin.program = std::make_shared<const Program>();  // nothing says what it was for
    return;
  }
  if (event.inputs && !facts.ledger().tensors) {
    facts.oom.moment.allocations = {{*event.inputs,
                                     1,
                                     *event.inputs,
                                     Role::kInput,
                                     {{}, {}, {}, {}, {}, request.origin.stack}}};
  }
  const int64_t bytes = std::min(event.peak_buffer->size.value, event.request->value);
  const Origin origin{event.peak_buffer->shape, {}, {}, {}, {}, request.origin.stack};
  request.origin.program = std::make_shared<const Program>(
      Program{{}, event.request->value, {{bytes, 1, bytes, Role::kActivation, origin}}});
}

// TensorFlow's dump may show many tensors about as large as the one that a layer asked for.
void add_chunks(const Event& event, Facts& facts) {
  constexpr int64_t kSeveral = 4;
  Request& request = facts.oom.request;
  if (!event.shape || event.shape->size() < 2 || !event.request || event.request->value == 0 ||
      request.role != Role::kOther)
    return;
  Moment& moment = facts.oom.moment;
  int64_t left = moment.ledger.tensors.value_or(0);
  for (const auto& [each, count] : event.snapshot.chunks) {
    const auto [smaller, larger] = std::minmax(each, event.request->value);
    if (larger % smaller != 0 || larger / smaller > kSeveral || each * count > left) continue;
    left -= each * count;
    moment.allocations.push_back(
        {each * count, count, each, Role::kActivation, {{}, {}, {}, {}, {}, request.origin.stack}});
  }
}

// Moves bytes between two rows of the ledger, so that it still adds up.
void move(Bytes& from, Bytes& to, int64_t bytes) {
  from = from.value_or(0) - bytes;
  to = to.value_or(0) + bytes;
}

// TensorFlow announces its pool when it starts, whatever fails later.
void add_announced_pool(const Event& event, const Findings& findings, Facts& facts) {
  Moment& moment = facts.oom.moment;
  Ledger& ledger = moment.ledger;
  const int64_t pool = findings.facts.value(Field::kPool).value_or(0);
  Bytes& outside = ledger.outside_pool ? ledger.outside_pool : ledger.unexplained;
  const bool is_beside_pytorch = event.message->source == Source::kPyTorch;
  if (pool == 0 || !ledger.capacity || (facts.oom.request.pool == kOwnPool && !is_beside_pytorch) ||
      outside.value_or(0) < pool - pool / 10)
    return;
  const int64_t taken = std::min(pool, outside.value_or(0));
  moment.pools.push_back({Framework::kTensorFlow, {}, taken, 0, pool, kSecondPool});
  move(outside, ledger.pool_unused, taken);
}

// What is in use beyond an ordinary context is put down to whoever must hold it.
void infer_neighbours(const Event& event, const Findings& findings, Facts& facts) {
  Ledger& ledger = facts.oom.moment.ledger;
  const bool is_own_known = ledger.outside_pool.has_value();
  if (is_own_known && *ledger.outside_pool < kOrdinaryContext * 3 / 2)
    move(ledger.outside_pool, ledger.context, *ledger.outside_pool);
  if (ledger.other_processes || !ledger.capacity) return;
  const Bytes free_at_start =
      event.kind == Kind::kRefusal ? ledger.free : findings.facts.value(Field::kFreeAtStart);
  const std::vector<Pool>& pools = facts.oom.moment.pools;
  const int64_t reserved = pools.empty() ? 0 : pools[0].reserved.value_or(0);
  int64_t others = 0;
  if (is_own_known) {
    others = ledger.unexplained.value_or(0);
  } else if (free_at_start) {
    others = *ledger.capacity - *free_at_start;
  } else if (ledger.free && reserved != 0) {
    others = ledger.unexplained.value_or(0) - kOrdinaryContext;
  } else if (reserved != 0 && ledger.limit && findings.first(Kind::kRetried) != nullptr) {
    others = *ledger.limit - reserved;  // the driver turned down a pool that was below its limit
  }
  if (others >= kOrdinaryContext) move(ledger.unexplained, ledger.other_processes, others);
  if (free_at_start && !ledger.free && ledger.limit && *free_at_start > *ledger.limit)
    move(ledger.unexplained, ledger.free,
         *free_at_start - (reserved != 0 ? reserved : *ledger.limit));
}

// Ranks this close together share a node, so their GPU 0 is one card.
void add_neighbours(const Event& event, const Findings& findings, const Card& card, Facts& facts) {
  constexpr int kRanksOfANode = 4;
  Moment& moment = facts.oom.moment;
  for (const auto& [pid, bytes] : card.neighbours)
    moment.neighbours.push_back({static_cast<int>(pid), {}, bytes, {}});
  moment.neighbour_count = moment.neighbours.size();
  if (moment.neighbours.empty() || event.ranks.empty() || event.gpu != 0) return;
  const int rank = event.ranks[0].rank;
  for (const Event& other : findings.events) {
    for (const FailedRank& failed : other.ranks) {
      if (failed.gpu != 0 || failed.rank == rank ||
          failed.rank / kRanksOfANode != rank / kRanksOfANode)
        continue;
      moment.neighbours = {{0, {}, card.ledger.other_processes, failed.rank}};
      facts.device_count = kRanksOfANode;
      return;
    }
  }
}

void add_own_pool(const Event& event, const Findings& findings, const Card& card, Facts& facts) {
  Moment& moment = facts.oom.moment;
  Ledger& ledger = moment.ledger;
  if (facts.oom.request.pool != kOwnPool) return;
  // Unless the driver refused, a pool with a limit has grown as far as it could.
  if (!ledger.pool_unused && !facts.is(Framework::kPyTorch) && ledger.limit > ledger.tensors &&
      ledger.tensors && findings.first(Kind::kRetried) == nullptr && !ledger.free)
    move(ledger.unexplained, ledger.pool_unused, ledger.limit.value_or(0) - *ledger.tensors);
  const Bytes reserved = ledger.tensors && ledger.pool_unused
                             ? Bytes(*ledger.tensors + *ledger.pool_unused)
                             : card.pool();
  moment.pools.push_back({facts.framework, {}, reserved, ledger.tensors, ledger.limit, kOwnPool});
  // Where the idle part is a difference of rounded figures, the request must fit beyond their
  // doubt.
  const Figures& figures = event.snapshot.figures;
  const int64_t doubt =
      figures[Field::kIdle] ? 0 : figures[Field::kTensors].value_or(Figure()).slack;
  if (event.request &&
      ledger.pool_unused.value_or(0) + ledger.free.value_or(0) < event.request->value + doubt)
    facts.oom.largest_hole = event.request->value;
}

}  // namespace

Facts facts_of(const Event& event, const Findings& findings, const Card& card) {
  Facts facts;
  facts.is_from_log = true;
  facts.framework = framework_of(event, findings);
  facts.oom.request = request_in(event);
  facts.oom.moment.gpu = event.gpu.value_or(0);
  facts.oom.moment.ledger = card.ledger;
  facts.engine = findings.engine;
  facts.oom.is_refusal = event.kind == Kind::kRefusal;
  add_settings(event, findings, facts);
  open_program(event, facts);
  add_chunks(event, facts);
  add_own_pool(event, findings, card, facts);
  add_announced_pool(event, findings, facts);
  infer_neighbours(event, findings, facts);
  add_neighbours(event, findings, card, facts);
  classify(facts);
  foresee(facts);
  return facts;
}

}  // namespace whyoom::report::explain
