#include "report/explain/names.h"

#include <algorithm>
#include <charconv>

#include "report/explain/characters.h"

namespace whyoom::report::explain {
namespace {

struct Dtype {
  std::string_view name;
  std::string_view in_tensorflow;
  std::string_view in_xla;
  int64_t bytes;
};
constexpr Dtype kDtypes[] = {{"float32", "float", "f32", 4},
                             {"float16", "half", "f16", 2},
                             {"bfloat16", "bfloat16", "bf16", 2},
                             {"float64", "double", "f64", 8},
                             {"int8", "int8", "s8", 1},
                             {"int16", "int16", "s16", 2},
                             {"int32", "int", "s32", 4},
                             {"int64", "int64_t", "s64", 8},
                             {"uint8", "uint8", "u8", 1},
                             {"uint16", "uint16", "u16", 2},
                             {"uint32", "uint32", "u32", 4},
                             {"uint64", "uint64", "u64", 8},
                             {"bool", "bool", "pred", 1},
                             {"complex64", "complex64", "c64", 8},
                             {"complex128", "complex128", "c128", 16}};

constexpr std::string_view kOptimizers[] = {"adam",     "adamw", "sgd",    "rmsprop", "adagrad",
                                            "adadelta", "nadam", "adamax", "lamb",    "momentum"};

std::string lowered(std::string_view text) {
  std::string out(text);
  for (char& c : out) c = is_letter(c) ? static_cast<char>(c | 0x20) : c;
  return out;
}

// TensorFlow numbers names to keep them apart: `Conv2D_3`.
std::string_view without_number(std::string_view name) {
  const std::string_view stem = name.substr(0, name.size() - trailing(name, is_digit).size());
  return stem.size() < name.size() && stem.ends_with('_') ? stem.substr(0, stem.size() - 1) : name;
}

bool is_optimizer(std::string_view part) {
  return std::ranges::find(kOptimizers, lowered(without_number(part))) != std::end(kOptimizers);
}

// A node is its name scope and then its op. Gradients repeat the scope inside one of their own.
void describe_node(std::string_view node, Request& request) {
  node = node.substr(0, node.find('['));  // JAX adds the op's parameters
  if (node.empty()) return;
  std::vector<std::string_view> parts;
  for (size_t at = 0, end = 0; at < node.size(); at = end + 1) {
    end = std::min(node.find('/', at), node.size());
    parts.push_back(node.substr(at, end - at));
  }
  const std::string_view op = without_number(parts.back());
  if (!request.origin.op || request.origin.op->starts_with("__inference")) request.origin.op = op;
  parts.pop_back();
  if (parts.empty()) return;

  request.node = node;
  // A gradient may sit below the forward op: `conv/Conv2D/Conv2DBackpropInput`.
  if (contains(node, "gradient") && parts.size() > 1 &&
      op.starts_with(without_number(parts.back()))) {
    parts.pop_back();
  }
  std::string layer;
  bool is_backward = false;
  for (const std::string_view part : parts) {
    if (part == "gradient_tape" || without_number(part) == "gradients") {
      is_backward = true;
      layer.clear();
    } else if (part.starts_with("transpose(")) {
      is_backward = true;
    } else if (!(is_backward && part.ends_with("_grad")) && !part.ends_with(')') &&
               without_number(part) != "StatefulPartitionedCall") {
      layer.append(layer.empty() ? "" : "/").append(part);
    }
  }
  if (!layer.empty()) request.origin.layer = layer;
  if (is_backward) {
    request.phase = Phase::kBackward;
  } else if (contains(node, "Initializer")) {
    request.phase = Phase::kNone;
  } else if (std::ranges::any_of(parts, is_optimizer)) {
    request.phase = Phase::kOptimizer;
  } else if (!layer.empty()) {
    request.phase = Phase::kForward;
  }
}

bool is_in(const StackFrame& frame, std::string_view file_part) {
  if (!frame.file) return false;
  const auto same = [](char a, char b) { return a == b || (a == '\\' && b == '/'); };
  const std::string& file = *frame.file;
  return file_part.empty() || std::search(file.begin(), file.end(), file_part.begin(),
                                          file_part.end(), same) != file.end();
}

// An optimizer may run forward and backward as a closure, and backward may run forward again.
Phase phase_of(const Stack& stack) {
  bool in_forward = false;
  for (const StackFrame& frame : stack) {
    if (frame.function.text() == "backward" || frame.function == "_engine_run_backward" ||
        (frame.function.text() == "grad" && is_in(frame, "autograd/"))) {
      return Phase::kBackward;
    }
    in_forward = in_forward || frame.function.text() == "forward";
    const bool in_optimizer = is_in(frame, "/optim/") || is_in(frame, "/optimizers/");
    if (in_optimizer && !in_forward && frame.function != "__init__") return Phase::kOptimizer;
  }
  return in_forward ? Phase::kForward : Phase::kNone;
}

Text or_unknown(const std::string& text) { return text.empty() ? std::nullopt : Text(text); }

Text library_name(Source source) {
  if (source == Source::kNccl) return "NCCL";
  if (source == Source::kCusolver) return "cuSOLVER";
  if (source == Source::kCufft) return "cuFFT";
  return source == Source::kCudnn ? Text("cuDNN") : std::nullopt;
}

}  // namespace

std::optional<Shape> parse_shape(std::string_view text) {
  Shape shape;
  while (!text.empty()) {
    int64_t extent = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), extent);
    if (error != std::errc() || extent < 0) return std::nullopt;
    text = {end, text.end()};
    if (text.starts_with(',')) text.remove_prefix(1);
    shape.push_back(extent);
  }
  return shape;
}

std::string dtype_name(std::string_view text) {
  std::string name = lowered(text.substr(0, leading(text, is_in_word)));
  for (const Dtype& dtype : kDtypes) {
    if (name == dtype.in_tensorflow || name == dtype.in_xla) return std::string(dtype.name);
  }
  return name;
}

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) {
    count = extent != 0 && count > kExabyte / extent ? kExabyte : count * extent;
  }
  return count;
}

Bytes tensor_bytes(const Shape& shape, std::string_view dtype) {
  for (const Dtype& known : kDtypes) {
    if (known.name == dtype) return element_count({element_count(shape), known.bytes});
  }
  return std::nullopt;
}

bool passes_through(const Event& event, std::string_view file_part, std::string_view function) {
  return event.stack && std::ranges::any_of(*event.stack, [&](const StackFrame& frame) {
           return is_in(frame, file_part) &&
                  (function.empty() || frame.function.text() == function);
         });
}

Request request_of(const Event& event) {
  Request request;
  if (event.request) {
    request.bytes = event.request->value;
    request.is_approximate = event.request->slack > 0;
  }
  Origin& origin = request.origin;
  origin.shape = event.shape;
  origin.dtype = or_unknown(event.dtype);
  origin.op = or_unknown(event.op);
  origin.library = library_name(event.message->source);
  Stack stack = event.stack ? *event.stack : Stack();
  request.phase = phase_of(stack);
  if (!event.node.empty()) describe_node(event.node, request);

  // XLA's largest value is the request only if it is the same size.
  const std::optional<PeakBuffer>& buffer = event.peak_buffer;
  if (buffer && event.request && !event.shape &&
      std::abs(buffer->size.value - event.request->value) <=
          buffer->size.slack + event.request->slack) {
    origin.shape = buffer->shape;
    origin.dtype = or_unknown(buffer->dtype);
    if (!buffer->node.empty()) describe_node(buffer->node, request);
    if (buffer->frame) stack.insert(stack.begin(), *buffer->frame);
  }
  origin.stack = std::make_shared<const Stack>(std::move(stack));
  return request;
}

}  // namespace whyoom::report::explain
