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

}  // namespace

MappedFile::~MappedFile() {
  for (const std::span<char> piece : pieces_) munmap(piece.data(), piece.size());
}

bool MappedFile::create(const std::string& path) {
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return false;
  struct stat status {};
  fstat(file, &status);
  close(file);
  path_ = path;
  device_ = status.st_dev;
  inode_ = status.st_ino;
  return true;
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
  const auto offset = static_cast<off_t>(size_);
  struct stat status {};
  int error = ESTALE;
  if (fstat(file, &status) == 0 && status.st_dev == device_ && status.st_ino == inode_) {
    // Reserved first: a write through a mapping to a full disk is a SIGBUS.
    do {
      error = posix_fallocate(file, offset, static_cast<off_t>(bytes));
    } while (error == EINTR);
  }
  void* piece = MAP_FAILED;
  if (error == 0) {
    piece = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    error = errno;
  }
  close(file);
  if (piece == MAP_FAILED) {
    errno = error;
    return nullptr;
  }
  size_ += bytes;
  return pieces_.emplace_back(static_cast<char*>(piece), bytes).data();
}

}  // namespace whyoom::journal
