// Each row of WHYOOM_CUDA_HOOKS becomes an exported function, for linked callers, and a few
// wrappers, for callers that look the function up. All of them lead to the row's handler.
#include "preload/hooks/cuda.h"

#include <array>
#include <atomic>
#include <climits>
#include <utility>

#include "preload/blocks.h"
#include "preload/hooks/call.h"
#include "preload/linker.h"
#include "preload/message.h"
#include "preload/recorder.h"
#include "preload/scope.h"
#include "preload/thread_state.h"

namespace whyoom::cuda {

// One for each copy of a function in the process: several runtimes, or other interposers.
constexpr size_t kWrappers = 8;

struct Hook {
  std::string_view name;
  Word (*handler)(const Call&);
  std::string_view base_name;
  int first_version;
};

namespace {

// The driver and the runtime agree on these.
constexpr int kSuccess = 0;
constexpr int kOutOfMemory = 2;
constexpr int kNotInitialized = 3;

struct CudaCall : Scope {
  static constexpr Kind kKind = Kind::kCudaCall;
};

// Only the outermost hook records, so a block counts once however many it passes.
bool is_nested() { return find_scope<CudaCall>() != nullptr; }

int forward_in_scope(const Call& call) {
  CudaCall scope{{CudaCall::kKind}};
  return static_cast<int>(call.forward_in(scope));
}

Word allocate(const Call& call) {
  if (is_nested()) return call.forward();
  const int status = forward_in_scope(call);
  const uint64_t bytes = call.words[1];
  if (status == kOutOfMemory) block_refused(bytes);
  if (status == kSuccess && bytes != 0) block_allocated(*call.pointer<uint64_t>(0), bytes);
  return status;
}

Word release(const Call& call) {
  if (is_nested()) return call.forward();
  const auto block = block_freeing(call.words[0]);
  const int status = forward_in_scope(call);
  if (block) block_freed(*block, status == kSuccess);
  return status;
}

const Hook* find_variant(std::string_view base_name, int version);

Word look_up(const Call& call, int version) {
  const Word status = call.forward();
  const auto* name = call.pointer<const char>(0);
  auto* function = call.pointer<void*>(1);
  if (static_cast<int>(status) == kSuccess && name != nullptr && function != nullptr) {
    if (const Hook* hook = find_variant(name, version)) *function = wrap(*hook, *function);
  }
  return status;
}

Word look_up_by_version(const Call& call) { return look_up(call, static_cast<int>(call.words[2])); }
Word look_up_newest(const Call& call) { return look_up(call, INT_MAX); }

#define WHYOOM_ROW(name, handler, base_name, version) Hook{#name, handler, base_name, version},
constexpr std::array kHooks = {WHYOOM_CUDA_HOOKS(WHYOOM_ROW)};

#define WHYOOM_INDEX(name, ...) k_##name,
enum HookIndex { WHYOOM_CUDA_HOOKS(WHYOOM_INDEX) };

const Hook* find_variant(std::string_view base_name, int version) {
  const Hook* newest = nullptr;
  for (const Hook& hook : kHooks) {
    if (!base_name.empty() && hook.base_name == base_name && hook.first_version <= version) {
      newest = &hook;
    }
  }
  return newest;
}

std::array<std::atomic<void*>, kHooks.size() * kWrappers> wrapped_definitions;

template <size_t Index>
Word wrapper(WHYOOM_WORD_PARAMETERS) {
  return kHooks[Index / kWrappers].handler({wrapped_definitions[Index], {WHYOOM_WORDS}});
}

constexpr auto kWrapperFunctions = []<size_t... Index>(std::index_sequence<Index...>) {
  return std::array{&wrapper<Index>...};
}
(std::make_index_sequence<kHooks.size() * kWrappers>());

Word call_linked(HookIndex index, const void* caller, const Call::Words& words) {
  void* definition = definition_for(kHooks[index].name.data(), caller);
  // Only a weak import gets here with no CUDA library loaded.
  return definition != nullptr ? kHooks[index].handler({definition, words}) : kNotInitialized;
}

}  // namespace

const Hook* find_hook(std::string_view exported_name) {
  for (const Hook& hook : kHooks) {
    if (hook.name == exported_name) return &hook;
  }
  return nullptr;
}

void* wrap(const Hook& hook, void* definition) {
  if (definition == nullptr || is_ours(definition)) return definition;
  const size_t first = (&hook - kHooks.data()) * kWrappers;
  for (size_t index = first; index < first + kWrappers; ++index) {
    void* present = nullptr;
    if (wrapped_definitions[index].compare_exchange_strong(present, definition) ||
        present == definition) {
      return reinterpret_cast<void*>(kWrapperFunctions[index]);
    }
  }
  if (Recorder* recorder = Recorder::active()) {
    recorder->journal()->note(journal::Gap::kTooManyDefinitions);
  }
  return definition;
}

#define WHYOOM_EXPORT(name, ...)                                                \
  extern "C" [[gnu::visibility("default")]] Word name(WHYOOM_WORD_PARAMETERS) { \
    return call_linked(k_##name, __builtin_return_address(0), {WHYOOM_WORDS});  \
  }
WHYOOM_CUDA_HOOKS(WHYOOM_EXPORT)

}  // namespace whyoom::cuda
