#include "preload/tensorflow/marks.h"

namespace whyoom::tensorflow {
namespace {

// Both are matched anywhere in the name, and the first row that matches counts.
struct Row {
  std::string_view file;
  std::string_view function;
  Mark mark;
};

constexpr Row kRows[] = {
    {"/layers/layer.py", "__call__", kLayerCall},
    {"/engine/base_layer", "__call__", kLayerCall},
    {"variable_ops.py", "_init_from_args", kVariable},
    {"variable_ops.py", "_variable_handle_from_shape_and_dtype", kVariable},
    {"/ops/variables.py", "__call__", kVariable},
    {"/ops/ref_variable.py", "_init_from_args", kVariable},
    {"/ops/variables.py", "_init_from_args", kVariable},
    {"/backend/tensorflow/", "_initialize", kKerasVariable},
    {"/eager/backprop.py", "_gradient_function", kTapeOperator},
    {"/eager/imperative_grad.py", "", kTape},
    {"/ops/gradients_util.py", "_GradientsHelper", kGraphGradients},
    {"/distribute/cross_device_", "", kCommunication},
    {"optimizer", "add_variable_from_reference", kOptimizerSlot},
    {"optimizer", "add_slot", kOptimizerSlot},
    {"optimizer", "_zeros_slot", kOptimizerSlot},
    {"optimizer", "_get_or_make_slot", kOptimizerSlot},
    {"optimizer", "apply", kOptimizerStep},
    {"optimizer", "update_step", kOptimizerStep},
    {"optimizer", "", kOptimizerOther},
};

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace

python::Mark mark_of(std::string_view file, std::string_view function) {
  constexpr std::string_view kPackages[] = {"/tensorflow/python/", "-packages/keras/",
                                            "/keras/src/", "/tf_keras/src/"};
  for (const std::string_view package : kPackages) {
    const size_t start = file.rfind(package);
    if (start == std::string_view::npos) continue;
    for (const Row& row : kRows) {
      if (has(file.substr(start), row.file) && has(function, row.function)) return row.mark;
    }
    return package == kPackages[0] ? kTensorFlow : kInstalled;
  }
  return has(file, "-packages/") || has(file, "/lib/python3") || file.starts_with("<frozen")
             ? kInstalled
             : kUser;
}

}  // namespace whyoom::tensorflow
