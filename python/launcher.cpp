// The `whyoom` that pip puts on the PATH. It becomes the program that is inside the package.
// A Python script here would change the job's ignored signals and its locale, and would stop
// working when its environment is moved.
#include <glob.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <string>

namespace {

// Where installers put packages, from where they put scripts.
constexpr const char* kPackageFolders[] = {
    "/../lib*/*/*-packages/",  // an environment, --user or --prefix
    "/../",                    // --target
    "/../../",                 // the unpacked wheel, to which uv may link
};

std::string own_folder() {
  char path[PATH_MAX] = {};
  if (readlink("/proc/self/exe", path, sizeof path - 1) <= 0) return ".";
  return {path, std::strrchr(path, '/')};
}

std::string as_pattern(const std::string& path) {
  std::string pattern;
  for (const char letter : path) {
    if (std::strchr("*?[\\", letter) != nullptr) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

// By version, as the several Pythons of one prefix share their scripts.
std::string find_program(const std::string& folder) {
  for (const char* packages : kPackageFolders) {
    const std::string pattern =
        as_pattern(folder) + packages + "whyoom-" WHYOOM_VERSION ".dist-info";
    glob_t found{};
    const std::string first = glob(pattern.c_str(), 0, nullptr, &found) == 0 ? *found.gl_pathv : "";
    globfree(&found);
    if (!first.empty()) return first.substr(0, first.rfind('/')) + "/whyoom/bin/whyoom";
  }
  return {};
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string folder = own_folder();
  const std::string program = find_program(folder);
  if (program.empty()) {
    std::fprintf(stderr, "whyoom: its package is not near %s. Use: python -m whyoom\n",
                 folder.c_str());
    return 2;
  }
  execv(program.c_str(), argv);
  std::fprintf(stderr, "whyoom: cannot run %s: %s\n", program.c_str(), std::strerror(errno));
  return 2;
}
