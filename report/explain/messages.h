// The messages that `whyoom explain` knows.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "journal/engine.h"

namespace whyoom::report::explain {

enum class Kind : uint8_t {
  // Failed allocations.
  kInPool,
  kOutsidePool,
  kScratch,  // harmless, unless the operation then found no algorithm
  kOnHost,
  // Other events.
  kHostKill,
  kSharedMemory,
  kBusError,   // which is what a full /dev/shm often gives
  kRefusal,    // to start, with nothing allocated yet
  kLookAlike,  // may or may not be memory
  kFault,
  kKill,
  kStopped,  // by the scheduler, for a reason other than memory
  kException,
  kCrash,
  kError,    // that no other kind places
  kRetried,  // the driver refused, and the pool asks for less
  kWarning,
  // No event of its own.
  kDetail,  // of the writer's latest failure
  kFact,    // about the whole job
  kSetting,
  kEngine,  // one of journal/engine.cpp
  kTraceback,
  kDefinition,  // a traceback of where a graph's node was made
  kFrame,
  kInFrame,
  kLabel,
  kProgress,  // a line of a loop that is running
  kRecovery,  // the program says that it went on
  kIgnored,
};

constexpr bool is_allocation(Kind kind) { return kind <= Kind::kOnHost; }

// TensorFlow and JAX share XLA and its allocator.
enum class Source : uint8_t {
  kAny,
  kPyTorch,
  kTensorFlow,
  kXla,
  kLlama,
  kOnnx,
  kTensorRt,
  kTriton,
  kRay,
  kNccl,
  kCublas,
  kCudnn,
  kCusolver,
  kCufft,
  kSlurm,
  kLsf,
  kKernel,
};

// What the log shows about how the job was set up. Advice depends on these.
enum class Setting : uint8_t {
  kNone,
  kExpandableSegments,
  kNoExpandableSegments,
  kMaxSplitSize,
  kHasMaxSplitSize,  // a PyTorch that has the option
  kAsyncAllocator,
  kMemoryGrowth,
  kNcclDebug,
  kLaunchBlocking,
  kJax,
  kLlama,
  kOllama,
  kLacksWeights,
  kLacksCache,
  kLacksScratch,
  kArenaLimit,
  kSmallWorkspace,
  kCount,
};

// What must hold around words that are too common to trust alone.
enum class Guard : uint8_t {
  kNone,
  kAfterColon,
  kWholeWord,
  kShellNotice,
  kEndsExceptionName,
  kHasFigure,
};

struct Message {
  constexpr Message(Kind its_kind, Source its_source, std::string_view words, int64_t unit = 0)
      : wording(words), default_unit(unit), kind(its_kind), source(its_source) {}

  std::string_view wording;  // see Pattern
  int64_t default_unit;
  Kind kind;
  Source source;
  Guard guard = Guard::kNone;
  Setting setting = Setting::kNone;
  const journal::EngineMessage* of_engine = nullptr;
};

// Where several match at one place, the first wins.
std::span<const Message> known_messages();

// `before` ends where the message starts, and `after` starts where it ends.
bool fits_context(const Message& message, std::string_view before, std::string_view after);

}  // namespace whyoom::report::explain
