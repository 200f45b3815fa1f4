#include "journal/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "journal/format.h"

namespace whyoom::journal {
namespace {

// Growing a file past `ulimit -f` would kill the job with SIGXFSZ.
bool may_grow_to(size_t bytes) {
  rlimit limit{};
  return bytes <= kMaxFileBytes &&
         (getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur);
}

// Reserved first: a write through a mapping to a full disk is a SIGBUS.
char* reserve_and_map(int file, off_t offset, size_t bytes) {
  do {
    errno = posix_fallocate(file, offset, static_cast<off_t>(bytes));
  } while (errno == EINTR);
  if (errno != 0) return nullptr;
  void* piece = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
  return piece != MAP_FAILED ? static_cast<char*>(piece) : nullptr;
}

// The descriptor, or -1.
int create_filled(const std::string& path, size_t bytes, void (*fill)(char*)) {
  constexpr int kUnnamed = 020000000 | O_DIRECTORY;  // O_TMPFILE, which glibc 2.17 lacks
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  const int file = open(folder.c_str(), kUnnamed | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return -1;
  if (char* start = may_grow_to(bytes) ? reserve_and_map(file, 0, bytes) : nullptr) {
    fill(start);
    munmap(start, bytes);
    const std::string self = "/proc/self/fd/" + std::to_string(file);
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0) return file;
  }
  close(file);
  return -1;
}

}  // namespace

MappedFile::~MappedFile() {
  for (const std::span<char> piece : pieces_) munmap(piece.data(), piece.size());
}

char* MappedFile::create(const std::string& path, size_t bytes, void (*fill)(char*)) {
  int file = create_filled(path, bytes, fill);
  const bool is_filled = file >= 0;
  if (!is_filled)
    file = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return nullptr;
  struct stat status {};
  fstat(file, &status);
  close(file);
  path_ = path;
  device_ = status.st_dev;
  inode_ = status.st_ino;
  char* start = extend(bytes);
  if (start == nullptr) {
    const int error = errno;
    unlink(path.c_str());
    errno = error;
  } else if (!is_filled) {
    fill(start);
  }
  return start;
}

const char* MappedFile::at(size_t offset) const {
  for (const std::span<char> piece : pieces_) {
    if (offset < piece.size()) return &piece[offset];
    offset -= piece.size();
  }
  return nullptr;
}

char* MappedFile::extend(size_t bytes) {
  if (!may_grow_to(size_ + bytes)) {
    errno = EFBIG;
    return nullptr;
  }
  const int file = open(path_.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC);
  if (file < 0) return nullptr;
  struct stat status {};
  const bool is_same =
      fstat(file, &status) == 0 && status.st_dev == device_ && status.st_ino == inode_;
  char* piece = is_same ? reserve_and_map(file, static_cast<off_t>(size_), bytes) : nullptr;
  const int error = is_same ? errno : ESTALE;
  close(file);
  if (piece == nullptr) {
    errno = error;
    return nullptr;
  }
  size_ += bytes;
  return pieces_.emplace_back(piece, bytes).data();
}

}  // namespace whyoom::journal
