// Edits to the user's files, as new contents and as a unified diff.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace whyoom::report::fix {

// In an edit's text, these indent the lines that follow by one more `unit`, and by one less.
constexpr char kDeeper = '\x0e';
constexpr char kShallower = '\x0f';

struct Edit {
  std::filesystem::path file;  // from the working directory
  size_t begin = 0;            // in bytes
  size_t end = 0;
  std::string text;
  int64_t rank = 0;  // among those at one place
  std::string unit{};
};

// Whether both cannot be made.
bool collide(const Edit& one, const Edit& other);

class PatchedFile {
 public:
  PatchedFile(const std::string& original, std::vector<Edit> edits);

  std::string text() const;
  // Its hunks.
  std::string diff() const;

  struct Origin {
    int line;
    bool is_unchanged;
  };
  // Lines count from 1.
  Origin origin_of(int line) const;

 private:
  std::vector<std::string> before_;
  std::vector<std::string> after_;
  std::vector<Origin> origins_;
};

using Patch = std::map<std::filesystem::path, PatchedFile>;

// Reads the files. An edit that comes twice is made once.
Patch patch_of(const std::vector<Edit>& edits);
// For `patch -p1`.
std::string diff_of(const Patch& patch);

}  // namespace whyoom::report::fix
