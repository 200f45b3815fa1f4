#include "preload/tensorflow/programs.h"

#include "preload/xla/program.h"
#include "preload/xla/wire.h"

namespace whyoom::tensorflow {
namespace {

// `train_step`, for `a_inference_train_step_123__.456` or
// `a_inference_train_step_123__XlaMustCompile_true`.
std::string_view function_name(std::string_view module) {
  constexpr std::string_view kKinds[] = {"a_inference_", "__inference_", "a_forward_",
                                         "__forward_"};
  module = module.substr(0, module.find('.'));
  for (const std::string_view kind : kKinds) {
    if (!module.starts_with(kind)) continue;
    module.remove_prefix(kind.size());
    for (size_t end = module.find("__", 1); end != std::string_view::npos;
         end = module.find("__", end + 1)) {
      const std::string_view numbered = module.substr(0, end);
      if (without_number(numbered) != numbered) return without_number(numbered);
    }
    return without_number(module);
  }
  return module.substr(0, module.find("__"));
}

// One kernel compiles and another runs, as `name_compile` and `name_run`, or one does both.
uint64_t key_with_kernel(uint64_t bytes, const KernelName& kernel, const Place& place) {
  return key_of(journal::mix(bytes, place.graph),
                scope_of(kernel.node).empty() ? kernel.node : scope_of(kernel.node));
}

}  // namespace

void Programs::add(Recorder& recorder, std::string_view proto, const KernelName& kernel,
                   const Place& place) {
  constexpr int kModuleField = 1;
  constexpr int kAssignmentField = 3;
  const xla::Temporaries temporaries =
      xla::read_temporaries(xla::field_of(proto, kAssignmentField).bytes);
  if (temporaries.bytes == 0) return;
  const xla::Module module(xla::field_of(proto, kModuleField).bytes);
  const Graph callee = place.graph != 0 ? graphs_.callee_of(place.graph, kernel.node) : 0;
  const Graph graph = callee != 0 ? callee : place.graph;
  // The call itself is no layer's work, so only its line may stand in.
  Site call = place.site;
  if (call.layer == 0 && call.phase == journal::Phase::kForward) call.phase = journal::Phase::kNone;

  const auto describe = [&](const xla::Value& value) {
    const auto& [type, name, line, frame] = value.source;
    const auto node = name.empty() ? std::nullopt : graphs_.running_node(graph, name, type);
    journal::Tag tag = graphs_.sites().tag_of(
        graphs_.inside(call, node ? *node : graphs_.site_from_name(name)), recorder);
    if (!type.empty()) tag.op = recorder.journal()->text(type);
    return tag;
  };
  const journal::Id program =
      xla::intern_program(recorder, function_name(module.name), temporaries.bytes,
                          xla::values_at_peak(module, temporaries), describe);

  const std::lock_guard lock(mutex_);
  const journal::Id* same_size = by_size_.find(temporaries.bytes);
  by_size_.put(temporaries.bytes, same_size == nullptr || *same_size == program ? program : 0);
  by_size_.put(key_with_kernel(temporaries.bytes, kernel, place), program);
}

journal::Id Programs::with_buffer(uint64_t bytes, const KernelName& kernel, const Place& place) {
  const std::lock_guard lock(mutex_);
  const journal::Id* program = by_size_.find(key_with_kernel(bytes, kernel, place));
  if (program == nullptr) program = by_size_.find(bytes);
  return program != nullptr ? *program : 0;
}

}  // namespace whyoom::tensorflow
