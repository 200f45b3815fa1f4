// Reads shapes, types, layers and phases from the way that frameworks print them.
#pragma once

#include "report/explain/findings.h"

namespace whyoom::report::explain {

// `4,128,256`.
std::optional<Shape> parse_shape(std::string_view text);
// `float32` for TensorFlow's `float` or XLA's `f32`.
std::string dtype_name(std::string_view text);
// At most kExabyte.
int64_t element_count(const Shape& shape);
Bytes tensor_bytes(const Shape& shape, std::string_view dtype);

// Whether the traceback passes through such a file and function. Empty stands for any.
bool passes_through(const Event& event, std::string_view file_part, std::string_view function);

Request request_of(const Event& event);

}  // namespace whyoom::report::explain
