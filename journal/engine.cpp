#include "journal/engine.h"

#include <algorithm>
#include <cmath>

namespace whyoom::journal {
namespace {

using enum Engine::Figure;
using enum Engine::Stage;
using Refusal = Engine::Refusal;

constexpr auto kVllm = Engine::Name::kVllm;
constexpr auto kSglang = Engine::Name::kSglang;
constexpr auto kAny = Engine::Name::kNone;
constexpr int64_t kLargest = int64_t{1} << 44;
constexpr size_t kReach = 160;  // of one step

// Both engines mean GiB where they write GB.
constexpr EngineMessage kMessages[] = {
    {kVllm, "LLM engine (v"},
    {kAny, "max_seq_len=", {{"", kLength}}},
    {kAny, "tensor_parallel_size=", {{"", kRanks}}},
    {kAny, "'gpu_memory_utilization':", {{"", kShare}}},
    {kAny, "'max_num_seqs':", {{"", kSequences}}},
    {kAny, "max_num_batched_tokens=", {{"", kBatchedTokens}}},
    {kAny, "] world_size=", {{"", kRanks}, {"rank=", kRank}}},
    {kVllm, "Model loading took", {{"", kWeights}}},
    {kVllm, "Loading model weights took", {{"", kWeights}}},
    {kVllm, "x gpu_memory_utilization (", {{"", kShare}}},
    {kVllm,
     "non_torch_memory takes",
     {{"", kOutside}, {"memory takes", kActivations}, {"KV Cache is", kCache}}},
    {kVllm, "Available KV cache memory:", {{"", kCache}}},
    {kVllm, "Extended KV cache to", {{"blocks (", kCache}}},
    {kVllm, "GPU KV cache size:", {{"", kTokens}}},
    {kVllm, "Maximum concurrency for", {{"", kLength}}},
    {kVllm, "Graph capturing finished in", {{"secs, took", kGraphs}}},
    {kVllm, "Free memory on device", {{"(", kFreeAtStart}, {"/", kCapacity}}},
    {kVllm, "Desired GPU memory utilization is (", {{"", kShare}}},
    {kVllm, "Actual usage is", {{"", kConsumed}, {",", kActivations}}},
    {kVllm, "for peak activation,", {{"", kOutside}}},
    {kVllm, "when warming up sampler with", {{"", kSequences}}},
    {kVllm, "is less than desired GPU memory utilization", {{"(", kShare}}, Refusal::kLacksShare},
    {kVllm, "No available memory for the cache blocks", {}, Refusal::kNoCache},
    {kAny, "max seq len (", {{"", kLength}, {"), (", kCacheNeeded}}},
    {kVllm,
     "which is larger than the available KV cache memory",
     {{"(", kCache}},
     Refusal::kShortCache},
    {kVllm,
     "tokens that can be stored in KV cache",
     {{"(", kLengthPossible}},
     Refusal::kShortCache},
    {kVllm, "estimated maximum model length is", {{"", kLengthPossible}}},
    {kVllm, "(profile, create kv cache, warmup model) took", {}, Refusal::kNone, kStarted},
    {kAny, "Application startup complete", {}, Refusal::kNone, kListening},

    {kAny, "mem_fraction_static=", {{"", kShare}}},
    {kAny, ", tp_size=", {{"", kRanks}}},
    {kAny, " TP", {{"", kRank}, {"] Load weight begin"}}},
    {kSglang, "Load weight begin.", {{"avail mem=", kFreeAtStart}}},
    {kSglang, "Load weight end.", {{"avail mem=", kFreeAfterWeights}, {"mem usage=", kWeights}}},
    {kSglang, ", K size:", {{"", kKeys}}},
    {kSglang, ", KV size:", {{"", kCache}}},
    {kSglang, "decode CUDA graph end.", {{"mem usage=", kGraphs}}},
    {kSglang, "cuda graph end.", {{"mem usage=", kGraphs}}},
    {kSglang, "prefill CUDA graph end.", {{"mem usage=", kPrefillGraphs}}},
    {kSglang, "#tokens:", {{"", kTokens}}},
    {kSglang, "max_total_num_tokens=", {{"", kTokens}, {"chunked_prefill_size=", kBatchedTokens}}},
    {kSglang, ", context_len=", {{"", kLength}}, Refusal::kNone, kStarted},
    {kSglang, "Please try to increase --mem-fraction-static", {}, Refusal::kNoCache},
    {kSglang,
     "leave no GPU memory for the KV cache",
     {{"static=", kShare}, {"above", kLeastShare}},
     Refusal::kNoCache},
    {kSglang, "The memory capacity is unbalanced", {}, Refusal::kUnbalanced},
};

// A log may have been wrapped, or marked up.
bool is_filler(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t' || c == '`'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool take(std::string_view& text, std::string_view words) {
  size_t at = 0;
  for (const char wanted : words) {
    while (at < text.size() && is_filler(text[at])) ++at;
    if (!is_filler(wanted) && (at == text.size() || text[at++] != wanted)) return false;
  }
  text.remove_prefix(at);
  return true;
}

bool take_soon(std::string_view& text, std::string_view words) {
  for (size_t at = 0; at <= std::min(kReach, text.size()); ++at) {
    if (std::string_view rest = text.substr(at); take(rest, words)) {
      text = rest;
      return true;
    }
  }
  return false;
}

// Not strtod, which follows the job's locale.
std::optional<double> take_number(std::string_view& text) {
  take(text, " ");
  const double sign = take(text, "-") ? -1 : 1;
  if (text.empty() || !is_digit(text[0])) return std::nullopt;
  double number = 0;
  double place = 0;
  for (; !text.empty(); text.remove_prefix(1)) {
    const bool groups =
        text[0] == ',' && text.size() > 3 && std::all_of(&text[1], &text[4], is_digit);
    if (is_digit(text[0])) {
      number = place == 0 ? 10 * number + (text[0] - '0') : number + (text[0] - '0') * place;
      place /= 10;
    } else if (text[0] == '.' && place == 0 && text.size() > 1 && is_digit(text[1])) {
      place = 0.1;
    } else if (!groups) {
      break;
    }
  }
  return sign * number;
}

double unit_of(Engine::Figure figure) {
  return figure < Engine::kShare ? 0x1p30 : figure < Engine::kTokens ? Engine::kWholeShare : 1;
}

}  // namespace

bool Engine::is_possible() const {
  return name <= Name::kSglang && stage <= kListening && refusal <= Refusal::kUnbalanced &&
         std::ranges::all_of(figures,
                             [](int64_t one) { return one > -kLargest && one < kLargest; });
}

void EngineMessage::read(std::string_view text, Engine& engine) const {
  Engine read = engine;
  for (const auto& [after, figure] : steps) {
    const bool is_there = take_soon(text, after);
    if (figure == kNothing && !is_there) return;  // words that have to follow
    const std::optional<double> number =
        is_there && figure != kNothing ? take_number(text) : std::nullopt;
    const double value = number.value_or(0) * unit_of(figure);
    if (!number || std::abs(value) >= kLargest) break;
    read.set(figure, static_cast<int64_t>(value + (value < 0 ? -0.5 : 0.5)));  // with no libm
  }
  if (name != kAny) read.name = name;
  if (refusal != Refusal::kNone || stage == kStarted) read.refusal = refusal;
  read.stage = std::max(read.stage, stage);
  engine = read;
}

std::span<const EngineMessage> engine_messages() { return kMessages; }

void read_engine_output(std::string_view text, Engine& engine) {
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    const std::string_view line = text.substr(start, end - start);
    for (const EngineMessage& message : kMessages) {
      if (const size_t at = line.find(message.anchor); at != line.npos)
        message.read(line.substr(at + message.anchor.size()), engine);
    }
  }
}

}  // namespace whyoom::journal
