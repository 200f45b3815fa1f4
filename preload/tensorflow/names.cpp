#include "preload/tensorflow/names.h"

#include <algorithm>

namespace whyoom::tensorflow {
namespace {

bool is_one_of(std::string_view part, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, without_number(part)) != names.end();
}

bool starts_gradients(std::string_view part) {
  return is_one_of(part, {"gradients", "gradient_tape"});
}

// `_12`: a copy between devices, or an inlined body.
bool is_serial(std::string_view part) { return without_number(part).empty(); }

}  // namespace

std::string_view without_number(std::string_view part) {
  const size_t last = part.find_last_not_of("0123456789");
  return last + 1 < part.size() && last != std::string_view::npos && part[last] == '_'
             ? part.substr(0, last)
             : part;
}

std::string_view scope_of(std::string_view node) {
  const size_t slash = node.rfind('/');
  return node.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string layer_of(Parts scope) {
  // An inlined body repeats the scope around it: `rnn/while/body/_1/rnn/while/cell`.
  const auto inlined = std::find_if(scope.rbegin(), scope.rend(), is_serial);
  scope.erase(scope.begin(), inlined.base());
  std::erase_if(scope, [](std::string_view part) {
    return starts_gradients(part) || is_one_of(part, {"while", "cond", "replica", "PartitionedCall",
                                                      "StatefulPartitionedCall"});
  });
  return joined(scope);
}

std::optional<Parts> forward_node_of(std::string_view node) {
  Parts parts = parts_of(scope_of(node));
  const auto last = std::find_if(parts.rbegin(), parts.rend(), [](std::string_view part) {
    return starts_gradients(part) || without_number(part).ends_with("_grad");
  });
  if (last == parts.rend() || starts_gradients(*last)) return std::nullopt;
  *last = last->substr(0, last->rfind("_grad"));
  return Parts(std::find_if(last, parts.rend(), starts_gradients).base(), last.base());
}

bool is_gradient(std::string_view node) {
  return std::ranges::any_of(parts_of(scope_of(node)), starts_gradients);
}

std::string without_rewrites(std::string_view node) {
  // The memory optimizer's copies are named after the node that they serve, and one of its ports.
  for (const std::string_view prefix : {"swap_in_", "swap_out_"}) {
    if (node.starts_with(prefix)) node = without_number(node.substr(prefix.size()));
  }
  Parts parts = parts_of(node);
  while (parts.size() > 1 && is_serial(parts.back())) parts.pop_back();
  // The layout optimizer adds `-0-TransposeNHWCToNCHW-LayoutOptimizer`.
  if (!parts.empty()) parts.back() = parts.back().substr(0, parts.back().find('-'));
  // `dense/ArithmeticOptimizer/AddOpsRewrite_add` was `dense/add`.
  if (parts.size() > 1 && parts[parts.size() - 2] == "ArithmeticOptimizer") {
    parts.back().remove_prefix(parts.back().find('_') + 1);
  }
  std::erase_if(parts, [](std::string_view part) {
    return is_one_of(part, {"ArithmeticOptimizer", "ConstantFolding", "Recomputed"});
  });
  return joined(parts);
}

}  // namespace whyoom::tensorflow
