#include "preload/unrecorded.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <string_view>

#include "journal/unrecorded.h"
#include "preload/message.h"

namespace whyoom::unrecorded {
namespace {

constexpr std::string_view kLibrary = "libwhyoom.so";

const char* own_path = nullptr;  // if LD_PRELOAD named it
char manifest[512] = {};

// Also behind `bash -c "exec python ..."`, as Ray starts its workers.
bool starts_python(char* const* arguments) {
  for (int i = 0; i < 3 && arguments != nullptr && arguments[i] != nullptr; ++i) {
    const std::string_view word = arguments[i];
    const std::string_view program = word.starts_with("exec ") ? word.substr(0, word.find(' ', 5))
                                     : i == 0                  ? word
                                                               : "";
    if (program.substr(program.find_last_of("/ ") + 1).starts_with("python")) return true;
  }
  return false;
}

// To unset the variable is how a job opts out, and no accident.
bool is_overwritten(char* const* environment) {
  constexpr std::string_view kName = "LD_PRELOAD=";
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    if (entry.starts_with(kName)) return entry != kName && entry.find(kLibrary) == entry.npos;
  }
  return false;
}

bool tell_run() {
  const int file = open(manifest, O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
  if (file < 0) return false;
  struct stat status {};
  const bool is_told = fstat(file, &status) == 0 && status.st_uid == geteuid() &&
                       write(file, journal::kUnrecordedEntry, sizeof journal::kUnrecordedEntry) > 0;
  close(file);
  return is_told;
}

}  // namespace

void begin() {
  const char* preloads = std::getenv("LD_PRELOAD");
  Dl_info own{};
  if (preloads != nullptr && std::string_view(preloads).find(kLibrary) != std::string_view::npos &&
      dladdr(reinterpret_cast<void*>(begin), &own) != 0)
    own_path = own.dli_fname;
  if (const char* path = std::getenv("WHYOOM_MANIFEST"))
    std::strncpy(manifest, path, sizeof manifest - 1);
}

void check(char* const* arguments, char* const* environment) {
  static bool has_said = false;
  if (own_path == nullptr || has_said || !is_overwritten(environment) || !starts_python(arguments))
    return;
  const KeepErrno keep;
  has_said = true;
  if (!tell_run()) say("%s%s", journal::kUnrecordedWarning, own_path);
}

}  // namespace whyoom::unrecorded
