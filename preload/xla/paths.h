// Names with parts between slashes, as TensorFlow's nodes and XLA's operators have them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace whyoom::xla {

using Parts = std::vector<std::string_view>;

// Without the empty ones.
inline Parts parts_of(std::string_view path) {
  Parts parts;
  for (size_t start = 0; start < path.size();) {
    const std::string_view part = path.substr(start, path.find('/', start) - start);
    if (!part.empty()) parts.push_back(part);
    start += part.size() + 1;
  }
  return parts;
}

inline std::string joined(std::span<const std::string_view> parts) {
  std::string path;
  for (const std::string_view part : parts) {
    if (!part.empty()) path.append(path.empty() ? "" : "/").append(part);
  }
  return path;
}

}  // namespace whyoom::xla
