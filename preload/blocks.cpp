#include "preload/blocks.h"

#include "preload/driver.h"
#include "preload/jax/hooks.h"
#include "preload/message.h"
#include "preload/native_stack.h"
#include "preload/tensorflow/adapter.h"
#include "preload/thread_state.h"
#include "preload/torch/adapter.h"

namespace whyoom {
namespace {

using journal::Kind;

struct Request {
  int device = 0;
  bool by_pool = false;
  journal::Tag tag{};
  journal::Phase phase{};
};

std::optional<Request> describe_request(Recorder& recorder, ThreadState& thread) {
  Request request;
  if (const auto device = driver::current_device()) {
    request.device = *device;
  } else {
    recorder.journal()->note(journal::Gap::kNoDriver);
  }
  if (!recorder.use_device(request.device)) return std::nullopt;

  const NativeStack stack(thread.objects);
  if (jax::owns_block(recorder, stack)) return std::nullopt;
  if (tensorflow::is_library(stack.caller())) tensorflow::Adapter::note_stray_block(recorder);
  request.by_pool = stack.passes_through(torch::kPoolLibrary);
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
uint64_t measure_free(int device, bool at_peak) {
  return at_peak || torch::Adapter::active() != nullptr ? driver::free_bytes(device)
                                                        : journal::kUnknown;
}

}  // namespace

void decide_block(journal::Writer& journal, Activity& activity, uint64_t tensor_address,
                  uint8_t pool) {
  if (activity.undecided_block == 0) return;
  journal::Slot* block = journal.find_block(std::exchange(activity.undecided_block, 0));
  if (block == nullptr || block->kind != Kind::kUndecided) return;
  const bool holds_tensor = tensor_address - block->address < block->bytes;
  block->pool = pool;
  journal.decide(*block, holds_tensor ? Kind::kPoolBlock : Kind::kBlock);
}

void block_allocated(uint64_t address, uint64_t bytes) {
  if (find_scope<PoolScope>() != nullptr) return;
  const KeepErrno keep_errno;
  Recorder* recorder = Recorder::start();
  if (recorder == nullptr) return;
  ThreadState& thread = ThreadState::get();
  const auto request = describe_request(*recorder, thread);
  if (!request) return;
  decide_block(*recorder->journal(), thread.activity, 0);
  const bool at_peak = recorder->journal()->would_peak(request->device, bytes);
  const uint64_t free = measure_free(request->device, at_peak);

  const Recorder::Locked journal = recorder->journal();
  settle_retry(*journal, thread.activity.retry, bytes);
  journal->device(request->device).free = free;
  journal->add(request->by_pool ? Kind::kUndecided : Kind::kBlock, request->device, address, bytes,
               request->tag);
  if (request->by_pool) thread.activity.undecided_block = address;
}

void block_refused(uint64_t bytes) {
  if (find_scope<PoolScope>() != nullptr) return;
  const KeepErrno keep_errno;
  Recorder* recorder = Recorder::start();
  if (recorder == nullptr) return;
  ThreadState& thread = ThreadState::get();
  const auto request = describe_request(*recorder, thread);
  if (!request) return;
  const uint64_t free = driver::free_bytes(request->device);
  recorder->prepare_for_failure();

  const Recorder::Locked journal = recorder->journal();
  decide_block(*journal, thread.activity, 0);
  // A pool empties its cache, which can take long, and asks again.
  const bool is_final = !request->by_pool || thread.activity.retry.bytes == bytes;
  settle_retry(*journal, thread.activity.retry, bytes);
  journal->device(request->device).free = free;
  const uint64_t clock = journal->add_oom(
      request->device, {.bytes = bytes, .tag = request->tag, .phase = request->phase}, is_final);
  if (request->by_pool) thread.activity.retry = {clock, bytes};
}

std::optional<journal::Slot> block_freeing(uint64_t address) {
  const KeepErrno keep_errno;
  Recorder* recorder = Recorder::active();
  if (recorder == nullptr || address == 0) return std::nullopt;
  ThreadState& thread = ThreadState::get();
  const Recorder::Locked journal = recorder->journal();
  decide_block(*journal, thread.activity, 0);
  journal::Slot* slot = journal->find_block(address);
  if (slot == nullptr) return std::nullopt;
  const journal::Slot block = *slot;
  journal->remove(*slot);
  return block;
}

void block_freed(const journal::Slot& block, bool succeeded) {
  const KeepErrno keep_errno;
  Recorder* recorder = Recorder::active();
  if (recorder == nullptr) return;
  if (!succeeded) {
    recorder->journal()->add(block.kind, block.device, block.address, block.bytes, block.tag,
                             block.pool);
    return;
  }
  const uint64_t free = measure_free(block.device, /*at_peak=*/false);
  const Recorder::Locked journal = recorder->journal();
  journal::Device& device = journal->device(block.device);
  device.free = free;
  uint64_t& reserved = device.pool_bytes[block.pool].reserved;
  if (block.kind == Kind::kPoolBlock && reserved != journal::kUnknown) {
    reserved -= std::min(block.bytes, reserved);
  }
}

}  // namespace whyoom
