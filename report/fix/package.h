// The Python files of whyoom_fix/, which the build compiles in.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

namespace whyoom::report::fix {

struct PackageFile {
  std::string_view path;
  std::string_view text;
};
std::span<const PackageFile> package_files();

}  // namespace whyoom::report::fix
