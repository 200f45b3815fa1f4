#include "report/fix/patch.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace whyoom::report::fix {
namespace {

constexpr size_t kContext = 3;

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  for (size_t at = 0; at < text.size(); at += lines.back().size())
    lines.push_back(text.substr(at, std::min(text.find('\n', at), text.size()) + 1 - at));
  return lines;
}

bool is_same(const Edit& one, const Edit& other) {
  return std::tie(one.begin, one.end, one.text) == std::tie(other.begin, other.end, other.text) &&
         (one.rank == other.rank || one.begin != one.end ||
          one.text.find("import") != one.text.npos);
}

// Two insertions at one place are both made, before what replaces the text there.
bool comes_first(const Edit& one, const Edit& other) {
  return std::tuple(one.begin, one.begin != one.end, one.rank) <
         std::tuple(other.begin, other.begin != other.end, other.rank);
}

class Writer {
 public:
  explicit Writer(std::string_view newline) : newline_(newline) {}

  void copy(std::string_view text) {
    for (const char c : text) {
      put(c);
      if (c == '\n') ++line_;
    }
  }

  void make(const Edit& edit, std::string_view replaced) {
    for (const char c : edit.text) {
      if (c == kDeeper) {
        margins_.push_back(margins_.back() + edit.unit);
      } else if (c == kShallower) {
        margins_.pop_back();
      } else {
        for (const char one : c == '\n' ? newline_ : std::string_view(&c, 1)) put(one);
      }
    }
    line_ += static_cast<int>(std::ranges::count(replaced, '\n'));
  }

  std::vector<std::string> lines;
  std::vector<int> origins;

 private:
  void put(char c) {
    if (lines.empty() || lines.back().ends_with('\n')) {
      lines.push_back(c == '\r' || c == '\n' ? "" : margins_.back());
      origins.push_back(line_);
    }
    lines.back() += c;
    origins.back() = line_;
  }

  std::string_view newline_;
  std::vector<std::string> margins_{""};
  int line_ = 1;
};

// As GNU patch reads a name that has a space or worse.
std::string header_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return c > ' ' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(name, is_plain)) return name;
  std::string quoted = "\"";
  for (const unsigned char c : name)
    quoted +=
        is_plain(c) || c == ' ' ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  return quoted + '"';
}

}  // namespace

bool collide(const Edit& one, const Edit& other) {
  return one.file == other.file && one.begin < other.end && other.begin < one.end &&
         !is_same(one, other);
}

PatchedFile::PatchedFile(const std::string& original, std::vector<Edit> edits)
    : before_(lines_of(original)) {
  std::ranges::stable_sort(edits, comes_first);
  Writer writer(!before_.empty() && before_[0].ends_with("\r\n") ? "\r\n" : "\n");
  const std::string_view text = original;
  size_t at = 0;
  for (auto edit = edits.begin(); edit != edits.end(); ++edit) {
    const auto is_twin = [&](const Edit& earlier) { return is_same(earlier, *edit); };
    if (edit->end > text.size() || std::any_of(edits.begin(), edit, is_twin)) continue;
    const size_t begin = std::max(at, edit->begin);
    writer.copy(text.substr(at, begin - at));
    at = std::max(begin, edit->end);
    writer.make(*edit, text.substr(begin, at - begin));
  }
  writer.copy(text.substr(at));
  after_ = std::move(writer.lines);
  int last_kept = 0;
  for (size_t i = 0; i < after_.size(); ++i) {
    const int line = std::min(writer.origins[i], static_cast<int>(before_.size()));
    const bool is_kept = line > last_kept && after_[i] == before_[line - 1];
    if (is_kept) last_kept = line;
    origins_.push_back({line, is_kept});
  }
}

std::string PatchedFile::text() const { return fmt::format("{}", fmt::join(after_, "")); }

PatchedFile::Origin PatchedFile::origin_of(int line) const {
  return line >= 1 && line <= std::ssize(origins_) ? origins_[line - 1] : Origin{line, false};
}

std::string PatchedFile::diff() const {
  std::vector<std::pair<char, const std::string*>> rows;
  size_t old = 0;
  for (size_t i = 0; i <= after_.size(); ++i) {
    size_t kept = i;
    while (kept < after_.size() && !origins_[kept].is_unchanged) ++kept;
    const size_t until = kept < after_.size() ? origins_[kept].line - 1 : before_.size();
    while (old < until) rows.emplace_back('-', &before_[old++]);
    while (i < kept) rows.emplace_back('+', &after_[i++]);
    if (i < after_.size()) rows.emplace_back(' ', &before_[old++]);
  }
  std::vector<bool> is_shown(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    for (size_t j = i - std::min(i, kContext); j <= i + kContext && j < rows.size(); ++j)
      is_shown[j] = is_shown[j] || rows[i].first != ' ';
  }
  std::string out;
  int old_line = 1;
  int new_line = 1;
  for (size_t i = 0; i < rows.size();) {
    const auto [old_first, new_first] = std::pair(old_line, new_line);
    const bool is_hunk = is_shown[i];
    std::string hunk;
    for (; i < rows.size() && is_shown[i] == is_hunk; ++i) {
      const auto [mark, line] = rows[i];
      old_line += mark != '+' ? 1 : 0;
      new_line += mark != '-' ? 1 : 0;
      hunk += mark + *line + (line->ends_with('\n') ? "" : "\n\\ No newline at end of file\n");
    }
    if (is_hunk) {
      out += fmt::format("@@ -{},{} +{},{} @@\n{}", old_first, old_line - old_first, new_first,
                         new_line - new_first, hunk);
    }
  }
  return out;
}

Patch patch_of(const std::vector<Edit>& edits) {
  std::map<std::filesystem::path, std::vector<Edit>> by_file;
  for (const Edit& edit : edits) by_file[edit.file].push_back(edit);
  Patch patch;
  for (auto& [path, own] : by_file) {
    std::ostringstream text;
    text << std::ifstream(path, std::ios::binary).rdbuf();
    patch.try_emplace(path, text.str(), std::move(own));
  }
  return patch;
}

std::string diff_of(const Patch& patch) {
  std::string out;
  for (const auto& [path, file] : patch) {
    if (const std::string hunks = file.diff(); !hunks.empty()) {
      out += fmt::format("--- {}\n+++ {}\n{}", header_name("a/" + path.string()),
                         header_name("b/" + path.string()), hunks);
    }
  }
  return out;
}

}  // namespace whyoom::report::fix
