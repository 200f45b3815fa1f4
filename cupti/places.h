// Where a copy of CUPTI may be.
#pragma once

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace whyoom::cupti {

inline constexpr const char* kFileNames[] = {"libcupti.so.13", "libcupti.so.12", "libcupti.so.11.8",
                                             "libcupti.so.11.7", "libcupti.so"};

// Folders, with a final slash, that belong with a file of a Python environment or of a toolkit.
inline std::vector<std::string> folders_near(std::string_view path) {
  const size_t packages = path.rfind("-packages/");
  if (packages != std::string_view::npos) {
    const std::string root(path.substr(0, path.find('/', packages)));
    return {root + "/nvidia/cu13/lib/", root + "/nvidia/cuda_cupti/lib/"};
  }
  const std::string folder(path.substr(0, path.rfind('/') + 1));
  if (!path.substr(folder.size()).starts_with("libcudart") || folder.empty()) return {};
  return {folder, folder + "../extras/CUPTI/lib64/"};
}

// The first is empty, for the loader's own search.
inline std::vector<std::string> system_folders() {
  const char* chosen = std::getenv("CUDA_HOME");
  const std::string toolkit = chosen != nullptr ? chosen : "/usr/local/cuda";
  return {"", toolkit + "/lib64/", toolkit + "/extras/CUPTI/lib64/"};
}

inline bool is_switched_off() {
  const char* setting = std::getenv("WHYOOM_CUPTI");
  return setting != nullptr && std::string_view(setting) == "0";
}

}  // namespace whyoom::cupti
