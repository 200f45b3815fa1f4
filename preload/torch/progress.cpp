// The adapter's side that follows the job: module calls, backward, optimizer steps, and when to
// take a census.
#include <bit>

#include "preload/message.h"
#include "preload/thread_state.h"
#include "preload/torch/adapter.h"

namespace whyoom::torch {
namespace {

using Reach = Census::Reach;

template <typename Matches>
bool has_caller(python::Frame frame, Matches matches) {
  for (frame = frame.caller(); frame; frame = frame.caller()) {
    if (matches(frame)) return true;
  }
  return false;
}

bool is_outermost(python::Frame call) {
  return find_scope<NodeScope>() == nullptr && !has_caller(call, [](python::Frame frame) {
           return frame.is_named("forward") || is_module_call(frame);
         });
}

// Before Python 3.11, an argument that a nested function uses cannot be read from its frame. The
// versions of PyTorch that have such a function also have a wrapper with the same arguments.
python::Object* argument(python::Frame call, int index) {
  if (python::Object* own = call.local(index)) return own;
  const python::Frame wrapper = call.caller();
  return wrapper && wrapper.is_named("_wrapped_call_impl") ? wrapper.local(index) : nullptr;
}

}  // namespace

// Python runs a pending call on its main thread, between two instructions, with the GIL that the
// job holds there anyway. Asking for one is safe from any thread and under any lock.
void Adapter::request_census(Reach reach) {
  if (requested_census_ < reach) requested_census_ = reach;
  const python::Api* python = python::api();
  if (python == nullptr || python->Py_IsInitialized() == 0 || call_is_pending_.exchange(true)) {
    return;
  }
  if (python->Py_AddPendingCall(run_pending_call, nullptr) != 0) call_is_pending_ = false;
}

int Adapter::run_pending_call(void* /*unused*/) {
  const KeepErrno keep_errno;
  Adapter* adapter = active();
  if (adapter == nullptr) return 0;
  adapter->call_is_pending_ = false;
  if (const uint64_t clock = adapter->doubtful_oom_.exchange(0)) {
    const bool raised = python::is_handling_exception();
    const Recorder::Locked journal = adapter->recorder_.journal();
    if (journal::Oom* oom = journal->find_oom(clock)) oom->reached_user = raised ? 1 : 0;
  }
  adapter->take_requested_census();
  return 0;
}

void Adapter::take_requested_census() {
  if (requested_census_.load(std::memory_order_relaxed) != Reach::kNone) {
    census_.take(requested_census_.exchange(Reach::kNone));
  }
}

void Adapter::module_entered(python::Frame call) {
  take_requested_census();  // the main thread may be waiting for this one
  python::Object* module = argument(call, 0);
  if (module == nullptr) return;
  if (!modules_.find(module)) {
    const python::KeepException keep_exception;
    if (!modules_.looks_loose(module)) {
      census_.take(Reach::kHeap);
    } else if (census_.has_time()) {
      census_.take(Reach::kKnown);
    } else {
      modules_.add_loose(module, recorder_);  // some jobs make one in every step
    }
  }
  if (is_outermost(call)) model_called(call, module);
}

void Adapter::model_called(python::Frame call, const python::Object* module) {
  steps_.note_work();
  label_inputs(argument(call, 1), 0);
  label_inputs(argument(call, 2), 0);

  const auto info = modules_.find(module);
  if (!info || info->is_loose) return;
  // Ever more rarely, as what a census finds settles early. An OOM always brings one.
  if (std::has_single_bit(++model_calls_)) census_.take(Reach::kKnown);
  const uint32_t step = journal::observe(recorder_.header().step);
  if (info->last_called_in_step == step && !steps_.has_optimizer()) {
    if (std::has_single_bit(step)) census_.take(Reach::kHeap);  // one may be yet to step
    if (!steps_.has_optimizer()) steps_.repeat_model(*recorder_.journal());
  }
  modules_.note_call(module, journal::observe(recorder_.header().step));
}

void Adapter::label_inputs(python::Object* arguments, int depth) {
  constexpr int kDeepest = 3;
  constexpr ssize_t kLongest = 256;  // more is data, not a list of tensors
  if (arguments == nullptr) return;
  if (python::is_tuple(arguments) || python::is_list(arguments) || python::is_dict(arguments)) {
    if (depth < kDeepest && read_at<ssize_t>(arguments, python::kObjectSize) <= kLongest) {
      python::for_each_item(arguments, [&](python::Object* /*key*/, python::Object* item) {
        label_inputs(item, depth + 1);
      });
    }
    return;
  }
  const uint64_t address = tensors_.address(tensors_.unwrap(arguments));
  if (address == 0) return;
  const Recorder::Locked journal = recorder_.journal();
  journal::Slot* slot = journal->find_tensor(address);
  if (slot == nullptr || slot->tag.layer != 0) return;
  // An optimizer's closure makes its batch inside the step.
  journal::Role& role = slot->tag.role;
  if (role == journal::Role::kOther || role == journal::Role::kOptimizer)
    role = journal::Role::kInput;
}

void Adapter::node_made(uint64_t sequence_number) {
  ThreadState& thread = ThreadState::get();
  const Context context = locate(recorder_, thread, modules_);
  graph_.remember(sequence_number, context.site);
  thread.activity.last_node_position = context.position;
}

NodeScope Adapter::node_entered(const void* node) {
  steps_.note_work();
  Site& last = ThreadState::get().activity.last_backward;
  last = graph_.forward_of(node, last);
  return {{NodeScope::kKind, &running_nodes_}, node, python::Frame::innermost(), last};
}

void Adapter::optimizer_entered(python::Frame step) {
  if (has_caller(step, is_optimizer_step)) return;  // one optimizer that wraps another
  ThreadState::get().activity.in_optimizer_step = true;

  if (steps_.begin_optimizer(*recorder_.journal(), optimizer_of(step))) {
    request_census(Reach::kKnown);
    census_after_step_ = true;
  }
}

void Adapter::optimizer_left(python::Frame step, bool finished) {
  bool& in_step = ThreadState::get().activity.in_optimizer_step;
  if (!in_step || has_caller(step, is_optimizer_step)) return;
  in_step = false;
  if (!finished) return;
  const uint32_t ended = journal::observe(recorder_.header().step);
  steps_.finish_optimizer(*recorder_.journal());
  // An optimizer makes its state in its first step.
  if (census_after_step_.exchange(false) || std::has_single_bit(ended)) {
    request_census(Reach::kKnown);
  }
}

}  // namespace whyoom::torch
