// A file that grows by mapped pieces. It holds no descriptor, since the job may close any.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

namespace whyoom::journal {

class MappedFile {
 public:
  MappedFile() = default;
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  // Makes a new file that only its owner can read, and maps its first `bytes`. Where the file
  // system allows, it gets its name only after `fill` has written them, so a kill leaves no empty
  // file. Sets errno and returns null on failure.
  char* create(const std::string& path, size_t bytes, void (*fill)(char*));

  // Reserves disk space for `bytes` more, and maps them. Sets errno and returns null on failure.
  char* extend(size_t bytes);

  const char* at(size_t offset) const;
  const std::string& path() const { return path_; }
  size_t size() const { return size_; }

 private:
  std::string path_;
  dev_t device_ = 0;
  ino_t inode_ = 0;
  size_t size_ = 0;
  std::vector<std::span<char>> pieces_;
};

}  // namespace whyoom::journal
