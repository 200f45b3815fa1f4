#include "report/model/user_line.h"

#include <algorithm>
#include <span>

namespace whyoom::report {
namespace {

// PyTorch by its own folders, since a source build of it lies outside site-packages.
constexpr std::string_view kFramework[] = {
    "-packages/torch/",
    "/torch/nn/",
    "/torch/optim/",
    "/torch/autograd/",
    "/torch/utils/",
    "/torch/distributed/",
    "/torch/cuda/",
    "/torch/amp/",
    "/torch/_",
    "<frozen ",
    "<eval_with_key>",
    "/torchinductor_",
    "-packages/tensorflow/",
    "-packages/keras/",
    "-packages/tf_keras/",
    "-packages/jax/",
    "-packages/jaxlib/",
    "/__autograph_generated_file",
};
constexpr std::string_view kInstalled[] = {
    "/site-packages/", "/dist-packages/", "/lib/python3",   "/lib64/python3",
    "/usr/include/",   "/include/c++/",   "/include/cccl/", "/include/thrust/",
    "/include/cub/",   "/cuda_runtime.h", "/sysdeps/",
};
constexpr std::string_view kSystemBinaries[] = {"/libcu", "/libc.so", "/libstdc++", "/libnv"};

bool mentions(const Text& path, std::span<const std::string_view> parts) {
  return path && std::any_of(parts.begin(), parts.end(), [&](std::string_view part) {
           return path->find(part) != std::string::npos;
         });
}

bool is_in_framework(const Name& path) {
  return path.remembered(0, [](const Text& text) { return mentions(text, kFramework); });
}

bool is_installed(const Name& path) {
  return path.remembered(1, [](const Text& text) { return mentions(text, kInstalled); });
}

// Lower is better.
int distance_from_user(const StackFrame& frame) {
  const bool in_framework = is_frameworks(frame);
  const bool is_system =
      frame.binary.remembered(2, [](const Text& text) { return mentions(text, kSystemBinaries); });
  const bool installed =
      in_framework || is_system || is_installed(frame.file) || is_installed(frame.binary);
  if (frame.file && frame.line && !installed) return 0;
  if (frame.is_python) return in_framework ? 2 : 1;
  if (frame.function && !installed && !frame.function->starts_with("cuda") &&
      !frame.function->starts_with("libcudart_static") &&
      !frame.function->starts_with("__cudart")) {
    return 3;
  }
  return is_system ? 5 : 4;
}

// multiprocessing starts one with `python -c`, which is no line of the user's.
bool starts_a_worker(const StackFrame& callee, const StackFrame& caller) {
  constexpr std::string_view kStarters[] = {"/multiprocessing/spawn.py",
                                            "/multiprocessing/forkserver.py"};
  return caller.file && *caller.file == "<string>" && mentions(callee.file, kStarters);
}

std::string file_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

const StackFrame* user_frame(const Stack& stack) {
  const StackFrame* best = nullptr;
  int best_distance = 0;
  for (const StackFrame& frame : stack) {
    if (&frame != stack.data() && starts_a_worker((&frame)[-1], frame)) continue;
    const int distance = distance_from_user(frame);
    if (best == nullptr || distance < best_distance) {
      best = &frame;
      best_distance = distance;
    }
    if (distance == 0) break;
  }
  return best;
}

const StackFrame* library_frame(const Stack& stack) {
  constexpr std::string_view kKeras[] = {"keras/src/layers/", "keras/src/losses/",
                                         "keras/src/optimizers/", "/trainer.py"};
  constexpr std::string_view kModuleCall[] = {"torch/nn/modules/module.py"};
  constexpr std::string_view kPlumbing[] = {"/layers/layer.py", "/contextlib.py"};
  const StackFrame* own = user_frame(stack);
  // Where the user's line calls a model, the layers tell the rows apart.
  if (own != nullptr && own != stack.data() && mentions(own[-1].file, kModuleCall)) return nullptr;
  for (const StackFrame& frame : stack) {
    if (&frame == own) break;
    if (frame.is_python && !mentions(frame.file, kPlumbing) &&
        (!is_frameworks(frame) || mentions(frame.file, kKeras)))
      return &frame;
  }
  return nullptr;
}

bool is_users_own(const StackFrame& frame) { return distance_from_user(frame) == 0; }

bool is_frameworks(const StackFrame& frame) {
  return is_in_framework(frame.file) || is_in_framework(frame.binary);
}

Text with_forward_slashes(Text path) {
  if (path) std::ranges::replace(*path, '\\', '/');
  return path;
}

std::string place_of(const StackFrame* frame) {
  if (frame != nullptr && frame->file) {
    return file_name(*frame->file) + (frame->line ? ":" + std::to_string(*frame->line) : "");
  }
  return frame != nullptr && frame->binary ? file_name(*frame->binary) : "unknown";
}

}  // namespace whyoom::report
