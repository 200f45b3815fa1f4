// What a serving engine has said of its memory, in the lines that it prints as it starts.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace whyoom::journal {

struct Engine {
  enum class Name : uint8_t { kNone, kVllm, kSglang };
  enum class Stage : uint8_t { kStarting, kStarted, kListening };
  // Why it would not start.
  enum class Refusal : uint8_t {
    kNone,
    kLacksShare,  // less of the card is free than it is told to take
    kNoCache,
    kShortCache,  // for one sequence of the longest kind
    kUnbalanced,
  };
  enum Figure : uint8_t {
    // Sizes, on each card.
    kWeights,
    kActivations,  // at the peak of its trial run
    kConsumed,     // the weights, and what is outside PyTorch
    kOutside,
    kCache,
    kKeys,  // the half of it
    kCacheNeeded,
    kGraphs,
    kPrefillGraphs,
    kFreeAtStart,
    kFreeAfterWeights,
    kCapacity,
    // In ten-thousandths.
    kShare,
    kLeastShare,
    // Counts.
    kTokens,
    kLength,  // the most that a sequence may have
    kLengthPossible,
    kSequences,
    kBatchedTokens,
    kRanks,
    kRank,
    kNothing,
  };
  static constexpr int64_t kWholeShare = 10'000;

  Name name;
  Stage stage;
  Refusal refusal;
  uint8_t unused;
  uint32_t known;          // a bit for each figure
  uint64_t refusal_clock;  // of the OOM that stands for the refusal
  int64_t figures[32];

  std::optional<int64_t> operator[](Figure figure) const {
    return (known >> figure & 1) != 0 ? std::optional(figures[figure]) : std::nullopt;
  }
  void set(Figure figure, int64_t value) {
    figures[figure] = value;
    known |= 1U << figure;
  }
  // Whether a damaged recording could not have made it up.
  bool is_possible() const;
};

struct EngineMessage {  // NOLINT(clang-analyzer-optin.performance.Padding): in a row's order
  struct Step {
    std::string_view after;  // words before the figure, which need not come at once
    Engine::Figure figure = Engine::kNothing;
  };

  Engine::Name name;  // none, if the words are too common to show whose they are
  std::string_view anchor;
  Step steps[3]{};
  Engine::Refusal refusal = Engine::Refusal::kNone;
  Engine::Stage stage = Engine::Stage::kStarting;

  // Takes the text that follows the anchor. It allocates nothing.
  void read(std::string_view text, Engine& engine) const;
};
std::span<const EngineMessage> engine_messages();

// Reads every message in it.
void read_engine_output(std::string_view text, Engine& engine);

}  // namespace whyoom::journal
