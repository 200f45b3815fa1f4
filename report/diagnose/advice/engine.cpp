#include "report/diagnose/advice/engine.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace whyoom::report {
namespace {

using Refusal = Engine::Refusal;

constexpr double kMostShare = 0.95;
constexpr int64_t kUsualExtra = int64_t{3} << 29;  // activations, graphs and the context

enum class Stage : uint8_t {
  kElsewhere,
  kLoading,
  kProfiling,
  kCache,
  kCapture,
  kWarmUp,
  kServing
};

Stage stage_of(const Facts& facts) {
  const Origin& origin = facts.oom.request.origin;
  if (engine_of(origin) == Engine::Name::kNone)
    return facts.is_from_log && origin.stack->empty() &&
                   facts.engine.stage != Engine::Stage::kStarting
               ? Stage::kServing
               : Stage::kElsewhere;
  if (mentions(origin, {"load_model"})) return Stage::kLoading;
  if (mentions(origin,
               {"capture_model", "capture", "profile_cudagraph_memory", "cuda_graph_setup.py"}))
    return Stage::kCapture;
  if (mentions(origin, {"_dummy_sampler_run", "_dummy_pooler_run"})) return Stage::kWarmUp;
  if (mentions(origin, {"profile_run"})) return Stage::kProfiling;
  if (mentions(origin, {"initialize_kv_cache", "alloc_memory_pool", "init_memory_pool",
                        "initialize_from_config"}))
    return Stage::kCache;
  return mentions(origin, {"compile_or_warm_up_model", "warm_up_model"}) ? Stage::kWarmUp
                                                                         : Stage::kServing;
}

bool is_sglang(const Facts& facts) { return facts.engine.name == Engine::Name::kSglang; }
bool lacks_cache(const Facts& facts) {
  return facts.refusal() == Refusal::kNoCache || facts.refusal() == Refusal::kShortCache;
}

// What its share is a share of.
std::optional<double> whole_of(const Facts& facts) {
  const Engine& said = facts.engine;
  Bytes whole = is_sglang(facts) ? said[Engine::kFreeAtStart] : said[Engine::kCapacity];
  if (!whole) whole = facts.ledger().capacity;
  if (const Bytes rest = said[Engine::kFreeAfterWeights]; rest && !whole)
    whole = *rest + said[Engine::kWeights].value_or(0);
  return whole > 0 ? std::optional(static_cast<double>(whole.value_or(1))) : std::nullopt;
}

// As it said, or else as its parts add up.
std::optional<double> share_of(const Facts& facts) {
  if (const auto share = facts.engine[Engine::kShare])
    return static_cast<double>(*share) / Engine::kWholeShare;
  const EngineAccount account = account_of(facts.engine, facts.oom.moment);
  const auto whole = whole_of(facts);
  if (!whole || !account.weights || !account.cache) return std::nullopt;
  const int64_t extra = is_sglang(facts) ? 0 : account.activations.value_or(kUsualExtra / 2);
  return std::min(static_cast<double>(*account.weights + *account.cache + extra) / *whole, 1.0);
}

// `flag` is its name without dashes, which is also the argument's in Python.
Advice setting(std::string_view verb, std::string flag, const std::string& value,
               std::string_view cost, bool changes_results = false) {
  std::string dashed = flag;
  std::ranges::replace(dashed, '_', '-');
  Advice advice{fmt::format("{} --{} to {}, or {}={} in Python", verb, dashed, value, flag,
                            value[0] == 'f' ? '"' + value + '"' : value)};
  if (!cost.empty()) advice.text += fmt::format(": {}", cost);
  advice.changes_results = changes_results;
  advice.flag = {std::move(flag), value};
  return advice;
}

Advice setting_share(const Facts& facts, std::string_view verb, double share,
                     std::string_view cost) {
  if (facts.any_mentions({"/trl/"})) {
    Advice advice{fmt::format("{} vllm_gpu_memory_utilization to {:.2f}", verb, share)};
    advice.flag = {"vllm_gpu_memory_utilization", fmt::format("{:.2f}", share)};
    advice.changes_results = false;
    return advice;
  }
  return setting(verb, is_sglang(facts) ? "mem_fraction_static" : "gpu_memory_utilization",
                 fmt::format("{:.2f}", share), cost);
}

double up(double share) { return std::ceil(share * 100 - 1e-6) / 100; }
double down(double share) { return std::floor(share * 100 + 1e-6) / 100; }

// The most that it could be given, beside what else is on the card.
double most_share(const Facts& facts) {
  const auto whole = whole_of(facts);
  const int64_t others =
      facts.ledger().other_processes.value_or(0) +
      (engines_share(facts.oom.moment) ? facts.live - *engines_share(facts.oom.moment) : 0);
  return kMostShare - (whole && !is_sglang(facts) ? static_cast<double>(others) / *whole : 0);
}

Offer larger_share(const Case& it) {
  const Facts& facts = it.facts;
  const Engine& said = facts.engine;
  if (!lacks_cache(facts)) return {};
  const auto whole = whole_of(facts);
  const auto now = share_of(facts);
  const double most = down(most_share(facts));
  const Bytes weights = account_of(said, facts.oom.moment).weights;
  std::optional<double> least;
  if (const auto given = said[Engine::kLeastShare]) {
    least = static_cast<double>(*given) / Engine::kWholeShare;
  } else if (whole && weights && is_sglang(facts)) {
    least = static_cast<double>(*weights) / *whole;
  } else if (whole && now && said[Engine::kCache]) {
    least = *now + static_cast<double>(said[Engine::kCacheNeeded].value_or(0) -
                                       said[Engine::kCache].value_or(0)) /
                       *whole;
  } else if (whole && weights) {
    least = static_cast<double>(*weights + kUsualExtra) / *whole;
  }
  if (!least) {
    if (now >= most || (facts.is_from_log && said[Engine::kLengthPossible])) return {};
    // With tensor parallelism, the process that refuses has been told neither share nor weights.
    return setting_share(facts, "Raise", most,
                         facts.is_from_log ? "the log does not show whether that is enough"
                                           : "if it is lower now, that may be enough");
  }
  if (*least >= most) return {};
  // With no cache yet, the least that starts would hold next to nothing.
  const double spare = said[Engine::kCacheNeeded] ? 0.03 : std::max(0.03, 0.88 - *least);
  return setting_share(facts, "Raise", std::min(up(*least + spare), most), "");
}

Offer shorter_sequences(const Case& it) {
  const std::optional<int64_t> possible = it.facts.engine[Engine::kLengthPossible];
  if (it.facts.refusal() != Refusal::kShortCache || possible <= 0) return {};
  return setting("Lower", "max_model_len", std::to_string(*possible),
                 "longer requests are refused");
}

Offer narrower_cache(const Case& it) {
  const Engine& said = it.facts.engine;
  if (it.facts.refusal() != Refusal::kShortCache ||
      said[Engine::kCacheNeeded].value_or(0) > 2 * said[Engine::kCache].value_or(0))
    return {};
  return setting("Set", "kv_cache_dtype", "fp8", "the cache takes half, if it is in 16 bits now",
                 true);
}

Offer smaller_share(const Case& it) {
  const Facts& facts = it.facts;
  const auto whole = whole_of(facts);
  if (facts.refusal() == Refusal::kLacksShare) {
    const Bytes free = facts.engine[Engine::kFreeAtStart];
    if (!free || !whole)
      return Advice{"Lower --gpu-memory-utilization to the share of the card that is free"};
    const double share = down(static_cast<double>(*free) / *whole);
    return share > 0 ? Offer(setting_share(facts, "Lower", share, "")) : Offer();
  }
  const Stage stage = stage_of(facts);
  if (facts.oom.is_refusal || stage == Stage::kLoading || stage == Stage::kProfiling) return {};
  const double now = share_of(facts).value_or(0.9);
  // The request is for the cache itself, and what comes after that needs room too.
  if (stage == Stage::kCache && whole) {
    const int64_t uncounted = facts.engine[Engine::kShare] ? 0 : facts.request;
    const double share =
        down(now + static_cast<double>(uncounted - facts.shortfall) / *whole - 0.15);
    if (share > 0) return setting_share(facts, "Lower", share, "the cache holds fewer tokens");
  }
  const double missing = whole ? static_cast<double>(facts.shortfall + facts.request) / *whole : 0;
  // The cache is what gives way, and some of it has to stay.
  const Bytes cache = account_of(facts.engine, facts.oom.moment).cache;
  const double spare = whole && cache ? 0.7 * static_cast<double>(*cache) / *whole : now / 2;
  if (missing > spare && stage != Stage::kElsewhere) return {};
  const double share = down(now - std::max(std::min(missing + 0.05, spare), 0.01));
  return share > 0 ? Offer(setting_share(facts, "Lower", share, "the cache holds fewer tokens"))
                   : Offer();
}

Offer fewer_at_once(const Case& it) {
  const Facts& facts = it.facts;
  const Stage stage = stage_of(facts);
  if (facts.oom.is_refusal || stage <= Stage::kLoading || stage == Stage::kCache) return {};
  const Engine& said = facts.engine;
  const Origin& origin = facts.oom.request.origin;
  const bool is_by_sequence = stage == Stage::kWarmUp || stage == Stage::kCapture ||
                              mentions(origin, {"/sample/", "sampler.py", "logits_processor.py"});
  const int64_t parts =
      facts.request > 0
          ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(
                2 * facts.request / std::max<int64_t>(facts.request - facts.shortfall, 1), 2, 8))))
          : 2;
  // A setting may be logged by another process. The failed tensor has a row for each token, which
  // can be many more than there are sequences.
  const auto rows = origin.shape && origin.shape->size() == 2
                        ? std::optional<int64_t>(origin.shape->front())
                        : std::nullopt;
  if (is_by_sequence) {
    const int64_t now =
        said[Engine::kSequences].value_or(std::min<int64_t>(rows.value_or(256), 256));
    const std::string count = std::to_string(std::max<int64_t>(now / parts, 1));
    return setting("Lower", is_sglang(facts) ? "max_running_requests" : "max_num_seqs", count,
                   "fewer requests run at once");
  }
  const int64_t now = said[Engine::kBatchedTokens].value_or(rows.value_or(4096));
  const std::string count = std::to_string(std::max<int64_t>(now / parts, 64));
  return setting("Lower", is_sglang(facts) ? "chunked_prefill_size" : "max_num_batched_tokens",
                 count, "long prompts start more slowly");
}

Offer no_graphs(const Case& it) {
  if (stage_of(it.facts) != Stage::kCapture) return {};
  Advice advice{is_sglang(it.facts) ? "Add --disable-cuda-graph: it is slower"
                                    : "Add --enforce-eager: it is slower"};
  advice.flag = {is_sglang(it.facts) ? "disable_cuda_graph" : "enforce_eager", ""};
  advice.changes_results = false;
  return advice;
}

Offer sleep_while_training(const Case& it) {
  const Facts& facts = it.facts;
  if (facts.oom.is_refusal || !engines_share(facts.oom.moment) ||
      stage_of(facts) != Stage::kElsewhere)
    return {};
  const bool is_trls = facts.any_mentions({"/trl/"});
  Advice advice = it.removing(is_trls ? "Set vllm_enable_sleep_mode=True"
                                      : "Put the engine to sleep while the trainer runs",
                              Bound::kAtMost, false);
  if (is_trls) advice.flag = {"vllm_enable_sleep_mode", ""};
  return advice;
}

Offer more_cards(const Case& it) {
  const Facts& facts = it.facts;
  if (facts.engine.name == Engine::Name::kNone ||
      !(lacks_cache(facts) || stage_of(facts) == Stage::kLoading))
    return {};
  const int64_t ranks = 2 * std::max<int64_t>(facts.engine[Engine::kRanks].value_or(1), 1);
  Advice advice = setting("Raise", "tensor_parallel_size", std::to_string(ranks),
                          fmt::format("it takes {} GPUs", ranks));
  if (is_sglang(facts))
    advice.text = fmt::format(
        "Raise --tensor-parallel-size to {0}, or tp_size={0} in Python: it takes {0} GPUs", ranks);
  advice.changes_results.reset();
  return advice;
}

constexpr Remedy kRemedies[] = {
    {Sign::kEngineCache, larger_share, "engine-share"},
    {Sign::kEngineCache, sleep_while_training, "engine-sleep"},
    {Sign::kEngineCache, smaller_share, "engine-share"},
    {Sign::kEngineCache, fewer_at_once, "fewer-sequences"},
    {Sign::kEngineCache, no_graphs, "no-graphs"},
    {Sign::kEngineCache, shorter_sequences, "shorter-sequences"},
    {Sign::kEngineCache, narrower_cache, "narrower-cache"},
    {Sign::kEngineCache, more_cards, "more-cards"},
    {Sign::kBareWeights, more_cards, "more-cards"},
    {Sign::kEngineCache,
     [](const Case& it) -> Offer {
       if (it.facts.refusal() == Refusal::kUnbalanced || it.facts.refusal() == Refusal::kLacksShare)
         return Advice{
             "Use free GPUs, by CUDA_VISIBLE_DEVICES, or end what holds these if it is yours"};
       return Advice{.text = "Use a quantized or a smaller model", .changes_results = true};
     }},
};

}  // namespace

std::string engine_finding(const Facts& facts, const Claim& claim) {
  const Engine& said = facts.engine;
  const std::string_view name = name_of(said.name);
  const EngineAccount account = account_of(said, facts.oom.moment);
  const auto size = [](const Bytes& bytes) { return size_text(bytes.value_or(0)); };
  switch (facts.refusal()) {
    case Refusal::kLacksShare:
      return fmt::format(
          "{} wants a larger share of the card than is free{}.", name,
          said[Engine::kFreeAtStart] ? ", which is " + size(said[Engine::kFreeAtStart]) : "");
    case Refusal::kUnbalanced:
      return fmt::format("{} found much less free on one of its cards than on another.", name);
    case Refusal::kNoCache:
      return fmt::format(
          "{} leave nothing of {}'s share of the card for its KV cache.",
          account.weights ? "The weights, " + size(account.weights) + "," : "The weights", name);
    case Refusal::kShortCache:
      if (account.length && said[Engine::kCacheNeeded] && account.cache) {
        return fmt::format("One sequence of {} tokens needs {} of KV cache, and {} is left.",
                           *account.length, size(said[Engine::kCacheNeeded]), size(account.cache));
      }
      if (account.length && account.tokens)
        return fmt::format("The KV cache holds {} tokens, and one sequence may have {}.",
                           *account.tokens, *account.length);
      return fmt::format("Too little of {}'s share of the card is left for its KV cache.", name);
    case Refusal::kNone:
      break;
  }
  // In the order of Stage.
  constexpr std::string_view kWhen[] = {"",
                                        " as it loaded its weights",
                                        " in its profiling run",
                                        " as it made its KV cache",
                                        " as it captured CUDA graphs",
                                        " in its warm-up",
                                        " under load"};
  const Stage stage = stage_of(facts);
  if (stage == Stage::kElsewhere && !facts.is_from_log)
    return fmt::format("{} keeps {} for its weights and KV cache.", name,
                       amount(facts, claim.bytes()));
  const std::string_view when = kWhen[static_cast<size_t>(stage)];
  if (stage == Stage::kProfiling)
    return fmt::format("{} ran out{}, whose batch is the largest that its flags allow.", name,
                       when);
  return fmt::format("{} ran out{}: its KV cache{} leaves too little beside it.", name, when,
                     account.cache > 0 ? ", " + size(account.cache) + "," : "");
}

std::span<const Remedy> engine_remedies() { return kRemedies; }

}  // namespace whyoom::report
