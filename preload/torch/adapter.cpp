// The adapter's side that follows allocations. progress.cpp has the side that follows the job.
#include "preload/torch/adapter.h"

#include <memory>

#include "preload/adapters.h"
#include "preload/blocks.h"
#include "preload/driver.h"
#include "preload/native_stack.h"
#include "preload/sleep.h"
#include "preload/thread_state.h"

namespace whyoom::torch {
namespace {

using journal::Role;

constexpr uint64_t kRounding = 512;  // of every size in the pool

bool is_convolution(std::string_view op) {
  return op.find("conv") != std::string_view::npos || op.starts_with("Conv");
}

// The allocator reports the size after rounding it up.
uint64_t bytes_asked_for(const ShapeScope* shape, uint64_t rounded) {
  const uint64_t exact = shape != nullptr ? shape->form.bytes().value_or(rounded) : rounded;

  return exact <= rounded && rounded - exact < kRounding ? exact : rounded;
}

}  // namespace

Adapter::Adapter(Recorder& recorder, LoadedObjects& objects)
    : recorder_(recorder), operators_(objects) {}

WHYOOM_RARE Adapter* Adapter::start(Recorder& recorder, ThreadState& thread) {
  if (Adapter* adapter = active()) return adapter;
  if (is_adapter_off(journal::Framework::kPyTorch)) return nullptr;
  // With no lock held: this waits for the loader, and a thread inside the loader may allocate.
  std::unique_ptr<Adapter> made(new Adapter(recorder, thread.objects));
  const Recorder::Locked journal = recorder.journal();
  if (active_ == nullptr) {
    journal->begin_steps();
    journal->note(journal::Gap::kPoolUnseen);
    if (!made->shapes_hooked_) journal->note(journal::Gap::kShapesUnseen);
    active_ = made.release();  // never destroyed, like the recorder
  }
  return active();
}

void Adapter::forget_after_fork() { active_ = nullptr; }

journal::Id Adapter::node_name(ThreadState& thread, const Context& context) {
  // Every node written in Python has the same C++ class, but a Python class of its own.
  if (const python::Object* self = context.node_function ? context.node_function.self() : nullptr;
      self != nullptr && python::class_name(self).ends_with("Backward")) {
    return recorder_.journal()->text(python::class_name(self));
  }
  const auto vtable = read_at<uintptr_t>(context.node->node, 0);
  if (const journal::Id* known = thread.node_names.find(vtable)) return *known;
  return rarely([&] {
    const std::string name = node_class_name(context.node->node);
    const journal::Id id = name.empty() ? 0 : recorder_.journal()->text(name);
    thread.node_names.put(vtable, id);
    return id;
  });
}

Adapter::Description Adapter::describe(ThreadState& thread) {
  Description made;
  const python::Frame frame = python::Frame::innermost();
  uint64_t hint = 0;
  if (!locate_in_node(frame, made.context)) {
    hint = thread.operators.expect(
        frame ? reinterpret_cast<uintptr_t>(frame.code()) + frame.instruction() : 0);
    locate(recorder_, thread, modules_, compiled_, frame, made.context);
  }
  journal::Tag& tag = made.tag;
  const Context& context = made.context;
  if (context.in_compiled_code && !said_compiled_.exchange(true)) [[unlikely]] {
    recorder_.journal()->note(journal::Gap::kCompiledCode);
  }
  tag.stack = context.site.stack;
  tag.layer = context.site.layer;
  tag.layer_missed = context.site.layer_missed ? 1 : 0;
  tag.op = context.node != nullptr
               ? node_name(thread, context)
               : thread.operators.current(hint, operators_, thread.objects, recorder_);
  // What an operator takes from the pool without making a tensor is scratch space. That holds only
  // where we would have seen the tensor.
  const bool is_scratch = made.shape == nullptr && shapes_hooked_ && tensors_.is_ready() &&
                          tag.op != 0 && find_scope<StorageResizeScope>() == nullptr;
  tag.role = is_scratch ? Role::kWorkspace : context.role;
  return made;
}

void Adapter::set_form(journal::Writer& journal, journal::Tag& tag, const Form& form) {
  journal.set_shape(tag, form.shape);
  if (form.scalar_type < 0 || form.scalar_type >= kDtypeCount) return;
  std::atomic<journal::Id>& id = dtype_ids_[form.scalar_type];
  if (id == 0) [[unlikely]] {
    const std::string_view dtype = dtype_of(form.scalar_type).name;
    if (!dtype.empty()) id = journal.text(dtype);
  }
  tag.dtype = id;
}

// The same, if that needs nothing new in the journal.
bool Adapter::set_usual_form(journal::Tag& tag, const Form& form) const {
  if (form.scalar_type >= 0 && form.scalar_type < kDtypeCount) {
    tag.dtype = dtype_ids_[form.scalar_type].load(std::memory_order_acquire);
    if (tag.dtype == 0) [[unlikely]]
      return false;
  }
  return journal::Writer::set_short_shape(tag, form.shape);
}

std::optional<uint8_t> Adapter::pool_on(int device) {
  const uint8_t known = device >= 0 && device < journal::kMaxGpus ? pools_[device].load() : 0;
  return known != 0 ? known - 1 : add_pool_on(device);
}

WHYOOM_RARE std::optional<uint8_t> Adapter::add_pool_on(int device) {
  if (!recorder_.use_device(device)) return std::nullopt;
  recorder_.guard_device(device);
  const Recorder::Locked journal = recorder_.journal();
  if (pools_[device] == 0) {
    const auto added = journal->add_pool(device, journal::Framework::kPyTorch, "");
    if (!added) return std::nullopt;
    pools_[device] = *added + 1;
  }
  return pools_[device] - 1;
}

WHYOOM_HOT_APART void Adapter::tensor_allocated(uint64_t address, const PoolEvent& event) {
  const auto pool = pool_on(event.device);
  if (!pool) [[unlikely]]
    return;
  recorder_.expect_search(event.device, address);
  recorder_.expect_addition(event.device);
  ThreadState& thread = ThreadState::get();
  Description made = describe(thread);
  if (made.shape != nullptr) made.shape->address = address;
  thread.activity.last_tensor = address;

  const bool is_routine = thread.activity.retry.oom_clock == 0 &&
                          thread.activity.undecided_block == 0 && !event.is_asynchronous() &&
                          !made.context.lacks_name() &&
                          (made.shape == nullptr || set_usual_form(made.tag, made.shape->form));
  const auto add = [&](journal::Writer& writer) {
    journal::Slot* slot = writer.add_within_device(event.device, address, event.bytes, made.tag,
                                                   *pool, {event.reserved, event.allocated});
    if (slot != nullptr) slot->is_recorded = made.context.is_recorded ? 1 : 0;
    return slot != nullptr;
  };
  if (is_routine && recorder_.within_device(event.device, add)) [[likely]]
    return;
  rarely([&] {
    add_with_whole_journal(address, event, *pool, made, thread.activity);
    if (made.context.lacks_name()) request_names(made.context);
  });
}

[[gnu::noinline]] void Adapter::add_with_whole_journal(uint64_t address, const PoolEvent& event,
                                                       uint8_t pool, Description& made,
                                                       Activity& activity) {
  const Recorder::Locked journal = recorder_.journal();
  journal::Device& device = journal->header().devices[event.device];
  // A pool can grow by calls that no hook sees.
  if (device.pool_bytes[pool].reserved != event.reserved) {
    device.free = journal.released_for([&] { return driver::free_bytes(event.device); });
    journal->close(journal::Gap::kPoolUnseen);
  }
  if (event.is_asynchronous()) {
    uint64_t& used = device.pool_bytes[pool].used;
    used = (used != journal::kUnknown ? used : 0) + event.bytes;
    if (!is_asynchronous_.exchange(true)) journal->close(journal::Gap::kPoolUnseen);
  } else {
    device.pool_bytes[pool] = {event.reserved, event.allocated};
  }
  settle_retry(*journal, activity.retry, event.bytes);
  decide_block(*journal, activity, address, pool);
  if (made.shape != nullptr) set_form(*journal, made.tag, made.shape->form);
  journal::Slot* slot = journal->add(
      journal::Kind::kTensor, event.device, address, event.bytes, made.tag, pool,
      event.is_asynchronous() ? journal::Memory::kStreamOrdered : journal::Memory::kPlain);
  if (slot == nullptr) return;
  slot->is_recorded = made.context.is_recorded ? 1 : 0;
  if (made.context.lacks_name()) name_later(made.context, slot->tag, slot->born);
}

WHYOOM_RARE void Adapter::learn_tensor_layout(const TensorImpl* tensor, const Form& form,
                                              uint64_t address) {
  const bool fits = tensors_.learn_from(tensor, form, address);
  if (!fits) recorder_.journal()->note(journal::Gap::kTensorLayout);
  if (tensors_.is_ready()) recorder_.journal()->close(journal::Gap::kTensorLayout);
}

void Adapter::storage_wrapped(const TensorImpl* tensor, std::span<const int64_t> shape) {
  if (!tensors_.is_ready()) {
    learn_tensor_layout(tensor, {shape, -1}, ThreadState::get().activity.last_tensor);
  }
  const auto scalar_type = tensors_.scalar_type(tensor);
  if (!scalar_type) return;
  const Form form{shape, *scalar_type};
  const Recorder::Locked journal = recorder_.journal();
  journal::Slot* slot = journal->find_tensor(tensors_.address(tensor));
  if (slot == nullptr) return;
  // A storage is filled through a tensor of bytes, which the real one then replaces.
  journal::Tag& tag = slot->tag;
  const bool is_untyped = tag.shape_form == journal::ShapeForm::kNone ||
                          (tag.dtype == dtype_ids_[kUint8] && tag.op == 0);
  const bool is_most_of_it = form.bytes().value_or(0) * 2 + kRounding > slot->bytes;
  if (is_untyped && is_most_of_it) set_form(*journal, tag, form);
}

WHYOOM_HOT_APART void Adapter::tensor_freed(uint64_t address, const PoolEvent& event) {
  if (event.device < 0 || event.device >= journal::kMaxGpus || pools_[event.device] == 0)
      [[unlikely]]
    return;
  recorder_.expect_search(event.device, address);
  const journal::PoolBytes pool_bytes{event.reserved, event.allocated};
  const auto remove = [&](journal::Writer& writer) {
    return writer.remove_within_device(event.device, address, pool_bytes);
  };
  if (recorder_.within_device(event.device, remove)) return;
  rarely([&] {
    const Recorder::Locked journal = recorder_.journal();
    sleep::tensor_freed(address);
    // One that we never saw was made before a fork.
    if (journal::Slot* slot = journal->find_tensor(event.device, address)) {
      journal->header().devices[event.device].pool_bytes[slot->pool] = pool_bytes;
      journal->remove(*slot);
    }
  });
}

void Adapter::out_of_memory(const PoolEvent& event) {
  const auto pool = pool_on(event.device);
  if (!pool) return;
  ThreadState& thread = ThreadState::get();
  Description made = describe(thread);
  const NativeStack stack(thread.objects);
  made.tag.stack = stack.intern(recorder_, made.tag.stack);
  const uint64_t free = driver::free_bytes(event.device);
  recorder_.prepare_for_failure();
  {
    const Recorder::Locked journal = recorder_.journal();
    // A convolution tries its plans in turn, and goes on to the next if a workspace does not fit.
    const bool is_trial =
        made.tag.role == Role::kWorkspace && is_convolution(journal->text_of(made.tag.op));
    Retry& retry = thread.activity.retry;
    settle_retry(*journal, retry, retry.bytes);  // the driver's refusal was this same failure
    decide_block(*journal, thread.activity, 0);
    journal->close(journal::Gap::kPoolUnseen);
    journal::Device& device = journal->device(event.device);
    if (!event.is_asynchronous()) device.pool_bytes[*pool] = {event.reserved, event.allocated};
    device.free = free;
    if (made.shape != nullptr) set_form(*journal, made.tag, made.shape->form);
    const uint64_t clock = journal->add_oom(event.device,
                                            {.bytes = bytes_asked_for(made.shape, event.bytes),
                                             .tag = made.tag,
                                             .phase = made.context.phase,
                                             .pool = *pool},
                                            !is_trial && !made.context.compiling);
    journal::Oom& oom = *journal->find_oom(clock);
    name_later(made.context, oom.request.tag, oom.clock);
    if (is_trial) {
      retry = {clock, 0, python::Position::now()};
    } else if (event.is_asynchronous()) {
      retry = {clock, event.bytes};  // it may trim the pool and ask again
      is_asynchronous_ = true;
    }
  }
  request_census(Census::Occasion::kFailure);
}

void Adapter::asynchronous_backend_gave_up() {
  Retry& retry = ThreadState::get().activity.retry;
  const auto* shape = find_scope<ShapeScope>();
  if (is_asynchronous_ && retry.oom_clock == 0 && shape != nullptr) {
    out_of_memory(
        {driver::current_device().value_or(0), shape->form.bytes().value_or(journal::kUnknown)});
  }
  if (is_asynchronous_ && retry.bytes != 0) retry = {};
}

journal::Phase Adapter::describe_block(ThreadState& thread, bool by_pool, journal::Tag& tag) {
  const Description made = describe(thread);
  tag = made.tag;
  tag.role = Role::kOther;
  // Shown only if the pool does not report its tensors: the one that it needed the block for.
  if (by_pool && made.shape != nullptr) set_form(*recorder_.journal(), tag, made.shape->form);
  return made.context.phase;
}

WHYOOM_RARE void Adapter::name_later(const Context& context, journal::Tag& tag,
                                     const uint64_t& clock) {
  constexpr size_t kMost = 16 << 10;
  const bool is_unnamed =
      context.unnamed_module != nullptr ||
      (context.unnamed_line.file != 0 && compiled_.wants_reading(context.unnamed_line));
  if (is_unnamed && early_allocations_.size() < kMost) {
    early_allocations_.push_back(
        {&tag, &clock, clock, context.unnamed_module, context.unnamed_line});
  }
}

WHYOOM_RARE void Adapter::request_names(const Context& context) {
  if (context.unnamed_module != nullptr) request_census(Census::Occasion::kMove);
  if (context.unnamed_line.file != 0 && compiled_.wants_reading(context.unnamed_line))
    request_census(Census::Occasion::kNone);
}

void Adapter::name_early_allocations() {
  std::vector<EarlyAllocation> waiting;
  {
    const Recorder::Locked journal = recorder_.journal();
    waiting.swap(early_allocations_);
  }
  for (const EarlyAllocation& early : waiting) {
    const auto info = modules_.find(early.module);
    const auto layer = info ? info->layer : compiled_.layer_at(early.line, recorder_);
    const Recorder::Locked journal = recorder_.journal();
    if (!layer || *early.clock != early.expected_clock) continue;
    early.tag->layer = *layer;
    early.tag->layer_missed = 0;
  }
}

}  // namespace whyoom::torch
