// From the names that TensorFlow gives its nodes and scopes to those that the user knows.
#pragma once

#include <optional>

#include "preload/xla/paths.h"

namespace whyoom::tensorflow {

using xla::joined;
using xla::Parts;
using xla::parts_of;

// `dense` for `dense_12`: TensorFlow numbers a name that is taken.
std::string_view without_number(std::string_view part);
// All but the last part.
std::string_view scope_of(std::string_view node);

// Without the scopes that control flow, gradients, replicas and function calls insert.
std::string layer_of(Parts scope);

// For `gradients/dis/conv/Conv2D_grad/Shape`, the parts of `dis/conv/Conv2D`.
std::optional<Parts> forward_node_of(std::string_view node);
bool is_gradient(std::string_view node);

// A running node's name without what the graph optimizers and the partitioner add.
std::string without_rewrites(std::string_view node);

}  // namespace whyoom::tensorflow
