#include "report/model/engine.h"

#include <algorithm>

namespace whyoom::report {
namespace {

bool has(const Text& text, std::string_view part) { return text && text->find(part) != text->npos; }

bool is_in(const StackFrame& frame, int question, std::string_view folder) {
  return frame.is_python &&
         frame.file.remembered(question, [&](const Text& file) { return has(file, folder); });
}

Bytes seen(const Moment& moment, Role role) {
  int64_t bytes = 0;
  for (const Allocation& group : moment.allocations)
    bytes += group.role == role && engine_of(group.origin) != Engine::Name::kNone ? group.bytes : 0;
  return bytes != 0 ? Bytes(bytes) : std::nullopt;
}

}  // namespace

std::string_view name_of(Engine::Name name) {
  return name == Engine::Name::kSglang ? "SGLang" : "vLLM";
}

Engine::Name engine_of(const Origin& origin) {
  for (const StackFrame& frame : *origin.stack) {
    if (is_in(frame, 8, "/sglang/srt/")) return Engine::Name::kSglang;
  }
  const auto is_vllms = [](const StackFrame& frame) {
    return is_in(frame, 9, "/vllm/v1/") || is_in(frame, 10, "/vllm/worker/") ||
           is_in(frame, 11, "/vllm/model_executor/");
  };
  return std::ranges::any_of(*origin.stack, is_vllms) ? Engine::Name::kVllm : Engine::Name::kNone;
}

bool is_cache(const Origin& origin) {
  constexpr std::string_view kFiles[] = {"/transformers/cache_utils.py", "/extensible_kv_cache.py",
                                         "/vllm/worker/cache_engine.py",
                                         "/srt/mem_cache/memory_pool.py"};
  return std::ranges::any_of(*origin.stack, [&](const StackFrame& frame) {
    return frame.is_python && (frame.function.remembered(12, [](const Text& name) {
             return has(name, "allocate_kv_cache");
           }) || frame.file.remembered(13, [&](const Text& file) {
             return std::ranges::any_of(kFiles,
                                        [&](std::string_view end) { return has(file, end); });
           }));
  });
}

bool is_engines_weight(const Origin& origin) {
  static const Name maker = "create_weights";
  return std::ranges::count(*origin.stack, maker, &StackFrame::function) != 0 &&
         engine_of(origin) != Engine::Name::kNone;
}

EngineAccount account_of(const Engine& engine, const Moment& moment) {
  EngineAccount account{engine[Engine::kWeights],
                        engine[Engine::kCache],
                        engine[Engine::kTokens],
                        engine[Engine::kLength],
                        {},
                        engine[Engine::kActivations],
                        engine[Engine::kGraphs],
                        engine[Engine::kOutside]};
  if (!account.weights) account.weights = seen(moment, Role::kParameter);
  if (const Bytes keys = engine[Engine::kKeys]) account.cache = 2 * *keys;
  if (!account.cache) account.cache = seen(moment, Role::kCache);
  if (account.cache < 0 && account.cache) account.cache = 0;
  if (!account.tokens) account.tokens = engine[Engine::kLengthPossible];
  if (account.tokens && account.length > 0)
    account.sequences = *account.tokens / account.length.value_or(1);
  if (const Bytes prefill = engine[Engine::kPrefillGraphs])
    account.graphs = account.graphs.value_or(0) + *prefill;
  if (const Bytes consumed = engine[Engine::kConsumed];
      consumed && account.weights && !account.outside)
    account.outside =
        std::max<int64_t>(*consumed - *account.weights, 0) + moment.ledger.context.value_or(0);
  if (!account.outside && moment.ledger.context) {
    account.outside = moment.ledger.context;
    for (const Allocation& group : moment.allocations)
      *account.outside += !group.is_tensor() && group.role != Role::kCache ? group.bytes : 0;
  }
  return account;
}

Bytes engines_share(const Moment& moment) {
  int64_t engines = 0;
  int64_t trainers = 0;
  for (const Allocation& group : moment.allocations) {
    if (engine_of(group.origin) != Engine::Name::kNone) {
      engines += group.bytes;
    } else if (group.role == Role::kParameter) {
      trainers += group.bytes;
    }
  }
  return trainers > 0 && (engines > 0 || moment.asleep > 0) ? Bytes(engines) : std::nullopt;
}

}  // namespace whyoom::report
