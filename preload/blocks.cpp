#include "preload/blocks.h"

#include "preload/adapters.h"
#include "preload/driver.h"
#include "preload/jax/hooks.h"
#include "preload/native_stack.h"
#include "preload/tensorflow/adapter.h"
#include "preload/thread_state.h"
#include "preload/torch/adapter.h"

namespace whyoom {
namespace {

using journal::Kind;
using journal::kNoPool;
using journal::Memory;

struct Request {
  int device = 0;
  bool by_pool = false;
  journal::Tag tag{};
  journal::Phase phase{};
};

std::optional<int> device_for(Recorder& recorder, const Block& block) {
  if (block.memory == Memory::kPinned) return journal::kHostDevice;
  const auto device = block.device ? block.device : driver::current_device();
  if (!device) recorder.journal()->note(journal::Gap::kNoDriver);
  return recorder.use_device(device.value_or(0)) ? std::optional(device.value_or(0)) : std::nullopt;
}

// Nothing if an adapter accounts for the block.
std::optional<Request> describe_request(Recorder& recorder, ThreadState& thread,
                                        const Block& block) {
  const auto device = device_for(recorder, block);
  if (!device) return std::nullopt;
  Request request{*device};
  const NativeStack stack(thread.objects);
  const bool may_feed_pool = block.bytes != journal::kUnknown &&
                             (block.memory == Memory::kPlain || block.memory == Memory::kVirtual ||
                              block.memory == Memory::kStreamOrdered);
  if (block.memory == Memory::kManaged && jax::owns_block(recorder, stack)) {
    recorder.journal()->note(journal::Gap::kUnifiedPool);
    return std::nullopt;
  }
  if (may_feed_pool) {
    if (jax::owns_block(recorder, stack)) return std::nullopt;
    if (tensorflow::is_library(stack.caller()) && !is_adapter_off(journal::Framework::kTensorFlow))
      tensorflow::Adapter::note_stray_block(recorder);
    request.by_pool =
        stack.passes_through(torch::kPoolLibrary) && !is_adapter_off(journal::Framework::kPyTorch);
  }
  if (request.by_pool || stack.passes_through(torch::kKernelLibrary)) {
    torch::Adapter::start(recorder, thread);
  }
  if (torch::Adapter* adapter = torch::Adapter::active()) {
    request.phase = adapter->describe_block(thread, request.by_pool, request.tag);
  } else {
    request.tag.stack = thread.python.capture(recorder).id;
  }
  request.tag.stack = stack.intern(recorder, request.tag.stack);
  return request;
}

// Asking the driver is slow, so a program without a pool pays for it only at a new peak.
uint64_t measure_free(Recorder& recorder, int device, bool at_peak) {
  const bool has_pool =
      recorder.journal()->header().devices[device].pools[0].framework != journal::Framework::kNone;
  return at_peak || has_pool || torch::Adapter::active() != nullptr ? driver::free_bytes(device)
                                                                    : journal::kUnknown;
}

void record_refusal(Recorder& recorder, const Request& request, uint64_t bytes,
                    std::string_view call) {
  Activity& activity = ThreadState::get().activity;
  const bool on_host = request.device == journal::kHostDevice;
  const uint64_t free = on_host ? journal::kUnknown : driver::free_bytes(request.device);
  recorder.prepare_for_failure();
  torch::Adapter* adapter = request.by_pool ? torch::Adapter::active() : nullptr;
  const auto pool = adapter != nullptr ? adapter->pool_on(request.device) : std::nullopt;

  const Recorder::Locked journal = recorder.journal();
  decide_block(*journal, activity, 0);
  // A pool empties its cache, which can take long, and asks again.
  const bool is_final = !request.by_pool || activity.retry.bytes == bytes;
  settle_retry(*journal, activity.retry, bytes);
  journal->device(request.device).free = free;
  journal::Request asked{.bytes = bytes, .tag = request.tag, .phase = request.phase};
  if (pool) asked.pool = *pool;
  if (!call.empty()) asked.call = journal->text(call);
  const uint64_t clock = journal->add_oom(request.device, asked, is_final);
  // Any allocator may empty a cache of its own and ask again, as CuPy's does.
  if (bytes != journal::kUnknown) activity.retry = {clock, bytes};
}

bool add_block(const Block& block) {
  if (find_scope<PoolScope>() != nullptr && block.memory == Memory::kManaged) {
    if (Recorder* recorder = Recorder::start())
      recorder->journal()->note(journal::Gap::kUnifiedPool);
  }
  Recorder* recorder = find_scope<PoolScope>() == nullptr ? Recorder::start() : nullptr;
  if (recorder == nullptr) return false;
  ThreadState& thread = ThreadState::get();
  const auto request = describe_request(*recorder, thread, block);
  if (!request) return false;
  if (journal::is_off_card(block.memory)) {
    settle_retry(*recorder->journal(), thread.activity.retry, block.bytes);
    return recorder->journal()->add(Kind::kOffCard, request->device, block.key, block.bytes,
                                    request->tag, 0, block.memory) != nullptr;
  }
  // An expandable segment has no address until it is mapped, and holds nothing but tensors.
  const bool is_segment =
      request->by_pool && block.memory == Memory::kVirtual && !driver::is_in_callback();
  torch::Adapter* adapter = is_segment ? torch::Adapter::active() : nullptr;
  const int pool =
      adapter != nullptr ? adapter->pool_on(request->device).value_or(kNoPool) : kNoPool;
  decide_block(*recorder->journal(), thread.activity, 0);
  const bool at_peak = recorder->journal()->would_peak(request->device, block.bytes);
  // The driver's pool measures for itself, when it grows.
  const bool is_measured = block.memory != Memory::kStreamOrdered || driver::is_in_callback();
  const uint64_t free = is_measured ? measure_free(*recorder, request->device, at_peak) : 0;

  const Recorder::Locked journal = recorder->journal();
  settle_retry(*journal, thread.activity.retry, block.bytes);
  journal::Device& device = journal->device(request->device);
  if (is_measured) device.free = free;
  device.lacks_context = 0;
  if (pool != kNoPool) {
    journal::PoolBytes& bytes = device.pool_bytes[pool];
    if (bytes.reserved != journal::kUnknown) bytes.reserved += block.bytes;
  } else if (request->by_pool) {
    thread.activity.undecided_block = block.key;
  }
  const Kind kind = pool != kNoPool    ? Kind::kPoolBlock
                    : request->by_pool ? Kind::kUndecided
                                       : Kind::kBlock;
  return journal->add(kind, request->device, block.key, block.bytes, request->tag,
                      pool != kNoPool ? pool : 0, block.memory) != nullptr;
}

}  // namespace

void decide_block(journal::Writer& journal, Activity& activity, uint64_t tensor_address,
                  uint8_t pool) {
  if (activity.undecided_block == 0) [[likely]]
    return;
  journal::Slot* block = journal.find_block(std::exchange(activity.undecided_block, 0));
  if (block == nullptr || block->kind != Kind::kUndecided) return;
  const bool holds_tensor = tensor_address - block->address < block->bytes;
  block->pool = pool;
  journal.decide(*block, holds_tensor ? Kind::kPoolBlock : Kind::kBlock);
}

bool block_allocated(const Block& block) {
  const bool is_added = add_block(block);
  if (Recorder* recorder = Recorder::active()) recorder->placement().keep_up();
  return is_added;
}

void block_refused(const Block& block, std::string_view call) {
  Recorder* recorder = find_scope<PoolScope>() == nullptr ? Recorder::start() : nullptr;
  const auto request =
      recorder != nullptr ? describe_request(*recorder, ThreadState::get(), block) : std::nullopt;
  if (request) record_refusal(*recorder, *request, block.bytes, call);
}

void context_refused(int device, std::string_view call) {
  Recorder* recorder = Recorder::start();
  const Block nothing{0, journal::kUnknown, Memory::kPlain, device};
  const auto request =
      recorder != nullptr ? describe_request(*recorder, ThreadState::get(), nothing) : std::nullopt;
  if (!request) return;
  {
    const Recorder::Locked journal = recorder->journal();
    journal::Device& row = journal->device(device);
    row.lacks_context = row.held == 0 ? 1 : 0;
  }
  record_refusal(*recorder, *request, journal::kUnknown, call);
}

uint64_t start_refused() {
  Recorder* recorder = Recorder::active();
  const int device = driver::current_device().value_or(0);
  if (recorder == nullptr || !recorder->use_device(device)) return 0;
  record_refusal(*recorder, {device}, journal::kUnknown, {});
  const Recorder::Locked journal = recorder->journal();
  return journal->header().last_failure_clock();
}

std::optional<journal::Slot> block_freeing(uint64_t key) {
  Recorder* recorder = Recorder::active();
  if (recorder == nullptr || key == 0) return std::nullopt;
  ThreadState& thread = ThreadState::get();
  const Recorder::Locked journal = recorder->journal();
  decide_block(*journal, thread.activity, 0);
  journal::Slot* slot = journal->find_block(key);
  if (slot == nullptr) slot = journal->find_tensor(key);
  if (slot == nullptr || (slot->kind == Kind::kTensor && slot->memory != Memory::kStreamOrdered))
    return std::nullopt;
  const journal::Slot block = *slot;
  slot->kind == Kind::kTensor ? Pool::remove(*journal, key) : journal->remove(*slot);
  return block;
}

void block_freed(const journal::Slot& block, bool succeeded) {
  Recorder* recorder = Recorder::active();
  if (recorder == nullptr) return;
  if (!succeeded) {
    const Recorder::Locked journal = recorder->journal();
    if (block.kind == Kind::kTensor)
      journal->device(block.device).pool_bytes[block.pool].used += block.bytes;
    journal->add(block.kind, block.device, block.address, block.bytes, block.tag, block.pool,
                 block.memory);
    return;
  }
  // The driver keeps stream-ordered memory for now.
  if (block.kind == Kind::kOffCard || block.memory == Memory::kStreamOrdered) return;
  const uint64_t free = measure_free(*recorder, block.device, /*at_peak=*/false);
  const Recorder::Locked journal = recorder->journal();
  journal::Device& device = journal->device(block.device);
  device.free = free;
  uint64_t& reserved = device.pool_bytes[block.pool].reserved;
  if (block.kind == Kind::kPoolBlock && reserved != journal::kUnknown) {
    reserved -= std::min(block.bytes, reserved);
  }
}

}  // namespace whyoom
