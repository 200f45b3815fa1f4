#include "preload/torch/generated_code.h"

#include <algorithm>
#include <utility>

namespace whyoom::torch {
namespace {

// Takes what comes before the separator off the front, and the separator too.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + separator.size(), text.size()));
  return part;
}

std::string_view take_line(std::string_view& source) {
  const std::string_view line = take_until(source, "\n");
  return line.substr(std::min(line.find_first_not_of(' '), line.size()));
}

}  // namespace

NodesByLine read_graph_code(std::string_view source) {
  NodesByLine found;
  for (int number = 1; !source.empty(); ++number) {
    const std::string_view line = take_line(source);
    if (line.find(" = ") != std::string_view::npos)
      found[number].emplace_back(line.substr(0, line.find_first_of(" :")));
  }
  return found;
}

NodesByLine read_inductor_code(std::string_view source) {
  NodesByLine found;
  if (take_line(source).find("_backward'") != std::string_view::npos) return found;
  std::vector<std::string> kernel;  // the nodes of the latest
  std::vector<int> buffers;         // lines that make the outputs of the next
  for (int number = 2; !source.empty(); ++number) {
    std::string_view line = take_line(source);
    if (line.starts_with("def ")) {
      kernel.clear();
      buffers.clear();
    } else if (line.starts_with("# Topologically Sorted Source Nodes: [")) {
      take_until(line, "[");
      kernel.clear();
      for (std::string_view names = take_until(line, "]"); !names.empty();)
        kernel.emplace_back(take_until(names, ", "));
      for (const int buffer : buffers) found[buffer] = kernel;
      buffers.clear();
    } else if (line.find(" = empty_strided") != std::string_view::npos) {
      buffers.push_back(number);
    } else if (line.find("extern_kernels.") != std::string_view::npos ||
               line.find("torch.ops.") != std::string_view::npos ||
               line.find("aten.") != std::string_view::npos) {
      // These allocate for themselves.
      if (!line.starts_with('#') && !line.starts_with("assert"))
        found[number] = std::exchange(kernel, {});
    } else if (line.find(".run(") != std::string_view::npos) {
      kernel.clear();
    }
  }
  return found;
}

}  // namespace whyoom::torch
