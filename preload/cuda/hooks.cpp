// Each row of WHYOOM_CUDA_HOOKS becomes an exported function, for linked callers, and a few
// wrappers, for callers that look the function up. All of them lead to the row's handler.
#include "preload/cuda/hooks.h"

#include <array>
#include <atomic>
#include <climits>
#include <utility>

#include "preload/cuda/table.h"
#include "preload/linker.h"
#include "preload/message.h"
#include "preload/recorder.h"
#include "preload/scope.h"

namespace whyoom::cuda {
namespace {

// One for each copy of a function in the process: several runtimes, or other interposers.
constexpr size_t kWrappers = 8;
constexpr int kNotInitialized = 3;

struct CudaCall : Scope {
  static constexpr Kind kKind = Kind::kCudaCall;
  Family family;
  bool is_explained = false;  // its lack of memory was that of a context which it needed
};

// While this exists, the driver's figures and the recording's may disagree.
class OpenCall {
 public:
  explicit OpenCall(bool is_for_memory) : recorder_(is_for_memory ? Recorder::active() : nullptr) {
    if (recorder_ != nullptr) recorder_->count_open_calls(1);
  }
  OpenCall(const OpenCall&) = delete;
  OpenCall& operator=(const OpenCall&) = delete;
  ~OpenCall() {
    if (recorder_ != nullptr) recorder_->count_open_calls(-1);
  }

 private:
  Recorder* recorder_;
};

const Hook* find_variant(std::string_view base_name, int version);

void looked_up(Event& event, int version) {
  if (event.status != kSuccess || event.words[0] == 0 || event.words[1] == 0) return;
  if (const Hook* hook = find_variant(&event.at<const char>(0), version)) {
    event.at<void*>(1) = wrap(*hook, event.at<void*>(1));
  }
}

const Handler kLookUpByVersion{Family::kOther,
                               [](Event& event) { looked_up(event, event.integer(2)); }};
const Handler kLookUpNewest{Family::kOther, [](Event& event) { looked_up(event, INT_MAX); }};

#define WHYOOM_ROW(name, handler, ...) Hook{#name, &(handler), __VA_ARGS__},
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

Word handle(const Hook& hook, const WideCall& call, const void* caller) {
  const auto& [family, after, before] = *hook.handler;
  const bool is_nested =
      family == Family::kStatus ? find_scope<CudaCall>() != nullptr : is_inside(family);
  if (is_nested) return call.forward();
  const OpenCall open_call(family == Family::kMemory);
  Event event{hook.name, call.words, caller};
  if (before != nullptr) {
    const KeepErrno keep_errno;
    before(event);
  }
  CudaCall scope{{CudaCall::kKind}, family};
  const Word result = family == Family::kOther ? call.forward() : call.forward_in(scope);
  event.status = static_cast<int>(result);

  const KeepErrno keep_errno;
  if (event.status != kSuccess && family != Family::kOther) note_if_fault(event);
  if (event.status == kOutOfMemory && family == Family::kContext) {
    if (auto* outer = find_scope<CudaCall>()) outer->is_explained = true;
  }
  if (after != nullptr && (!scope.is_explained || before != nullptr)) after(event);
  return result;
}

std::array<std::atomic<void*>, kHooks.size() * kWrappers> wrapped_definitions;

// One function takes a 64-byte struct on the stack, and a launch has eleven arguments.
#define WHYOOM_ALL_PARAMETERS WHYOOM_WORD_PARAMETERS, WHYOOM_MORE_WORD_PARAMETERS

template <size_t Index>
Word wrapper(WHYOOM_ALL_PARAMETERS) {
  return handle(kHooks[Index / kWrappers],
                {wrapped_definitions[Index], {WHYOOM_WORDS, WHYOOM_MORE_WORDS}},
                __builtin_return_address(0));
}

constexpr auto kWrapperFunctions = []<size_t... Index>(std::index_sequence<Index...>) {
  return std::array<Word (*)(WHYOOM_ALL_PARAMETERS), sizeof...(Index)>{&wrapper<Index>...};
}
(std::make_index_sequence<kHooks.size() * kWrappers>());

Word call_linked(HookIndex index, const void* caller, const WideCall::Words& words) {
  void* definition = definition_for(kHooks[index].name.data(), caller);
  // Only a weak import gets here with no CUDA library loaded.
  return definition != nullptr ? handle(kHooks[index], {definition, words}, caller)
                               : kNotInitialized;
}

}  // namespace

bool is_inside(Family family) {
  for (const Scope* scope = find_scope<CudaCall>(); scope != nullptr;
       scope = scope->outer_of_kind) {
    if (static_cast<const CudaCall*>(scope)->family == family) return true;
  }
  return false;
}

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

#define WHYOOM_EXPORT(name, ...)                                                                  \
  extern "C" [[gnu::visibility("default")]] Word name(WHYOOM_ALL_PARAMETERS) {                    \
    return call_linked(k_##name, __builtin_return_address(0), {WHYOOM_WORDS, WHYOOM_MORE_WORDS}); \
  }
WHYOOM_CUDA_HOOKS(WHYOOM_EXPORT)

}  // namespace whyoom::cuda
