#include "report/recording.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "report/error.h"

namespace whyoom::report {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const fs::path& path, std::string_view cause) {
  throw UserError(fmt::format("cannot read {}: {}", path.string(), cause));
}

// By its name if it is ours, so that a broken one is reported and not passed over.
bool is_recording(const fs::path& path) {
  if (path.extension() != journal::kExtension) return false;
  std::string start(journal::kMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == journal::kMagic || path.filename().string().starts_with("whyoom-");
}

}  // namespace

Recording::Recording(fs::path path, Access access)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), (access == Access::kRead ? O_RDONLY : O_RDWR | O_NOFOLLOW) |
                                          O_NONBLOCK | O_CLOEXEC)) {
  if (descriptor_ < 0) fail(path_, std::strerror(errno));
}

Recording::~Recording() { close(descriptor_); }

journal::Reader Recording::read() const {
  try {
    return journal::Reader(descriptor_);
  } catch (const journal::Unreadable& error) {
    fail(path_, error.what());
  }
}

journal::Header Recording::header() const {
  journal::Header header{};
  if (pread(descriptor_, &header, sizeof header, 0) < 0) fail(path_, std::strerror(errno));
  return header;
}

void Recording::write(ptrdiff_t offset, const void* data, size_t bytes) {
  if (pwrite(descriptor_, data, bytes, offset) < 0) {
    throw UserError(fmt::format("cannot update {}: {}", path_.string(), std::strerror(errno)));
  }
}

std::vector<fs::path> recordings_in(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    std::error_code ignored;
    if (entry.is_regular_file(ignored) && is_recording(entry.path())) found.push_back(entry.path());
  }
  if (error) fail(folder, error.message());
  if (found.empty()) {
    throw UserError(fmt::format(
        "there is no recording in {}. A run that succeeds leaves none, unless WHYOOM_KEEP=1 is set",
        folder.string()));
  }
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace whyoom::report
