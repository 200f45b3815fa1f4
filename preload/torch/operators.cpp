#include "preload/torch/operators.h"

#include <unwind.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "preload/recorder.h"

namespace whyoom::torch {
namespace {

constexpr std::string_view kEntryPoint = "_ZN2at4_ops";
constexpr std::string_view kKernelNamespaces[] = {
    "_ZN2at3cpu",
    "_ZN2at4cuda",
    "_ZN2at25compositeimplicitautograd",
    "_ZN2at25compositeexplicitautograd",
    "_ZN2at38compositeexplicitautogradnonfunctional",
};

constexpr const char* kOperatorLibraries[] = {"libtorch_cpu.so", "libtorch_cuda.so",
                                              "libtorch_cuda_cu.so", "libtorch_cuda_cpp.so"};

// Whether an operator's call may go on beyond this frame.
bool is_pytorch(LoadedObjects& objects, const void* address) {
  const LoadedObject* object = objects.at(address);
  const std::string_view name = object != nullptr ? object->file_name() : "";
  return is_ours(address) || name.starts_with("libc10") || name.starts_with("libtorch_cpu") ||
         name.starts_with("libtorch_cuda");
}

// Takes one length-prefixed name off the front of a mangled symbol.
std::string_view take_name(std::string_view& symbol) {
  size_t length = 0;
  const char* end = std::from_chars(symbol.begin(), symbol.end(), length).ptr;
  symbol.remove_prefix(end - symbol.begin());
  const std::string_view name = symbol.substr(0, length);
  symbol.remove_prefix(name.size());
  return name;
}

}  // namespace

OperatorTable::OperatorTable(LoadedObjects& objects) {
  for (const char* name : kOperatorLibraries) {
    if (const LoadedObject* library = objects.named(name)) read_symbols(*library);
  }
  std::sort(entry_points_.begin(), entry_points_.end(),
            [](const Range& a, const Range& b) { return a.start < b.start; });
  std::sort(kernels_.begin(), kernels_.end());
  kernels_.erase(std::unique(kernels_.begin(), kernels_.end()), kernels_.end());
}

void OperatorTable::read_symbols(const LoadedObject& library) {
  const char* names = library.symbol_names();
  for (const Elf64_Sym& symbol : library.exported_symbols()) {
    const char* start = names + symbol.st_name;
    if (symbol.st_shndx == SHN_UNDEF || std::strncmp(start, "_ZN2at", 6) != 0) continue;
    std::string_view rest = start;
    if (rest.starts_with(kEntryPoint)) {
      rest.remove_prefix(kEntryPoint.size());
      const std::string_view name = take_name(rest);
      const uintptr_t address = library.bias + symbol.st_value;
      const std::string_view method = take_name(rest);
      if (method == "call" || method == "redispatch")
        entry_points_.push_back({address, address + symbol.st_size, name});
      continue;
    }
    for (const std::string_view space : kKernelNamespaces) {
      if (!rest.starts_with(space)) continue;
      rest.remove_prefix(space.size());
      const std::string_view name = take_name(rest);
      if (!name.ends_with("_out")) kernels_.push_back(name);
      break;
    }
  }
}

std::string_view OperatorTable::name_at(uintptr_t address) const {
  const auto next = std::partition_point(entry_points_.begin(), entry_points_.end(),
                                         [&](const Range& range) { return range.start < address; });
  if (next == entry_points_.begin() || address > next[-1].end) return {};
  const std::string_view full = next[-1].name;
  for (std::string_view name = full; !name.empty();) {
    if (std::binary_search(kernels_.begin(), kernels_.end(), name)) return name;
    const size_t last_part = name.rfind('_');
    name = name.substr(0, last_part == std::string_view::npos ? 0 : last_part);
  }
  return full;
}

// On another path these words are not return addresses, but they are still on the stack.
[[gnu::no_sanitize_address]] uint64_t OperatorFinder::Walked::checksum_at(
    const uintptr_t* first_slot) const {
  uint64_t sum = 0;
  for (size_t group = 0; group < count; group += kGroup) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kGroup; ++i) sum = std::rotl(sum, 11) + first_slot[slots[group + i]];
  }
  return sum;
}

WHYOOM_HOT_APART journal::Id OperatorFinder::current(uint64_t key, const OperatorTable& table,
                                                     LoadedObjects& objects, Recorder& recorder) {
  // Asking for the frame's address gives this function a frame pointer, below its return address.
  const auto* first_slot = static_cast<const uintptr_t*>(__builtin_frame_address(0)) + 1;
  if (const Walked* known = walks_.find(key);
      known != nullptr &&
      reinterpret_cast<uintptr_t>(first_slot + known->slots[known->count - 1]) <= highest_slot_ &&
      known->checksum_at(first_slot) == known->checksum) [[likely]] {
    last_checksum_ = known->checksum;
    return known->op;
  }
  const auto op = walk(first_slot, key);
  return op ? *op : unwind(table, objects, recorder);
}

[[gnu::noinline]] std::optional<journal::Id> OperatorFinder::walk(const uintptr_t* first_slot,
                                                                  uint64_t key) {
  constexpr size_t kMostWalks = 2000;
  Walked walked{};
  bool fits = true;
  for (const uintptr_t* slot = first_slot; reinterpret_cast<uintptr_t>(slot) <= highest_slot_;) {
    const Step* step = steps_.find(*slot);
    if (step == nullptr || (step->frame_bytes == 0 && !step->is_last)) break;
    fits = fits && walked.count < walked.slots.size() && slot - first_slot <= UINT16_MAX;
    if (fits) walked.slots[walked.count++] = slot - first_slot;
    if (step->is_last) {
      while (fits && walked.count % Walked::kGroup != 0)
        walked.slots[walked.count++] = slot - first_slot;
      last_checksum_ = walked.checksum = walked.checksum_at(first_slot);
      if (walks_.size() >= kMostWalks) walks_.clear();
      if (fits) walks_.put(key, walked);
      return walked.op;
    }
    if (step->op != 0) walked.op = step->op;
    slot += step->frame_bytes / sizeof *slot;
  }
  return std::nullopt;
}

WHYOOM_RARE journal::Id OperatorFinder::unwind(const OperatorTable& table, LoadedObjects& objects,
                                               Recorder& recorder) {
  struct Seen {
    uintptr_t address;
    uintptr_t slot;
  };
  struct Walk {
    LoadedObjects& objects;
    std::vector<Seen> frames;
    bool left_pytorch = false;
  } walk{objects, {}};
  const auto visit = [](_Unwind_Context* context, void* data) {
    auto& state = *static_cast<Walk*>(data);
    const uintptr_t address = _Unwind_GetIP(context);
    state.frames.push_back({address, _Unwind_GetCFA(context) - sizeof(void*)});
    state.left_pytorch = !is_pytorch(state.objects, reinterpret_cast<void*>(address));
    return state.left_pytorch ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(visit, &walk);
  if (!walk.left_pytorch) return 0;

  journal::Id op = 0;
  for (size_t i = 0; i + 1 < walk.frames.size(); ++i) {
    const auto [address, slot] = walk.frames[i];
    Step step{static_cast<uint32_t>(walk.frames[i + 1].slot - slot), 0, false};
    if (const Step* known = steps_.find(address)) {
      step.op = known->op;
      if (known->frame_bytes != step.frame_bytes) step.frame_bytes = 0;
    } else if (const std::string_view name = table.name_at(address); !name.empty()) {
      step.op = recorder.journal()->text(name);
    }
    steps_.put(address, step);
    if (step.op != 0) op = step.op;
  }
  steps_.put(walk.frames.back().address, {0, 0, true});
  highest_slot_ = std::max(highest_slot_, walk.frames.back().slot);
  return op;
}

}  // namespace whyoom::torch
