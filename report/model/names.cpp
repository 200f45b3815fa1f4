#include "report/model/names.h"

namespace whyoom::report {
namespace {

// Each in the order of its enum.
constexpr std::string_view kRoles[] = {"other",     "parameter",     "gradient",
                                       "optimizer", "activation",    "input",
                                       "workspace", "communication", "cache"};
constexpr std::string_view kPhases[] = {"", "forward", "backward", "optimizer"};
constexpr std::string_view kFrameworks[] = {"unknown", "PyTorch", "TensorFlow", "JAX", "CUDA"};
constexpr std::string_view kMemories[] = {"plain",          "pitched",  "array",
                                          "stream-ordered", "virtual",  "graph",
                                          "managed",        "imported", "pinned"};
constexpr std::string_view kLimiters[] = {"", "machine", "cgroup", "scheduler"};
constexpr std::string_view kBounds[] = {"", "at-most", "exact"};
constexpr std::string_view kFates[] = {"failed",   "succeeded", "running",   "ended",
                                       "followed", "absent",    "unreadable"};
constexpr std::string_view kVerdicts[] = {"gpu-memory", "host-memory", "not-memory", "undecided",
                                          "no-failure"};
#define WHYOOM_ID(name, id) id,
constexpr std::string_view kCauses[] = {WHYOOM_CAUSES(WHYOOM_ID)};

template <typename Enum, size_t N>
std::string_view look_up(Enum value, const std::string_view (&names)[N]) {
  const auto index = static_cast<size_t>(value);
  return names[index < N ? index : 0];
}

Text unless_empty(std::string_view name) { return name.empty() ? std::nullopt : Text(name); }

}  // namespace

std::string_view name_of(Role role) { return look_up(role, kRoles); }
std::string_view name_of(Framework framework) { return look_up(framework, kFrameworks); }
std::string_view name_of(journal::Limiter limiter) { return look_up(limiter, kLimiters); }
std::string_view name_of(CauseId id) { return look_up(id, kCauses); }
std::string_view name_of(Fate fate) { return look_up(fate, kFates); }
std::string_view name_of(Verdict verdict) { return look_up(verdict, kVerdicts); }
Text name_of(Phase phase) { return unless_empty(look_up(phase, kPhases)); }
Text name_of(Bound bound) { return unless_empty(look_up(bound, kBounds)); }

std::string_view kind_of(const Allocation& group) {
  return group.block ? look_up(*group.block, kMemories) : "tensor";
}

std::string_view name_of(Through through) {
  constexpr std::string_view kNames[] = {"reference", "view", "graph", "cycle", "exception"};
  return kNames[static_cast<size_t>(through)];
}

}  // namespace whyoom::report
