#include "report/explain/json_lines.h"

#include <algorithm>
#include <charconv>

#include "report/explain/characters.h"

namespace whyoom::report::explain {
namespace {

constexpr CharacterSet is_blank(" \t");
constexpr CharacterSet is_opening(" \t{[");
constexpr CharacterSet is_json_start("\"]}\r\n");
constexpr CharacterSet is_token("\"\\\n]");

// A line that starts with a quote may as well be the rest of a wrapped one.
bool looks_like_json(std::string_view line, bool follows_json) {
  const std::string_view opening = line.substr(0, leading(line, is_opening));
  line.remove_prefix(opening.size());
  if (line.empty() || !(follows_json || contains(opening, "{"))) return false;
  return is_json_start(line[0]);
}

// Returns the length of the escape at the start of `text`.
size_t unescape(std::string_view text, std::string& out) {
  constexpr std::string_view kLetters = "nrtb\"\\/";
  constexpr std::string_view kMeanings = "\n\n\t\b\"\\/";
  if (const size_t index = text.size() > 1 ? kLetters.find(text[1]) : std::string_view::npos;
      index != std::string_view::npos) {
    out += kMeanings[index];
    return 2;
  }
  unsigned point = 0;
  if (text.size() < 6 || text[1] != 'u' ||
      std::from_chars(text.data() + 2, text.data() + 6, point, 16).ptr != text.data() + 6) {
    out += '\\';
    return 1;
  }
  if (point < 0x80) {
    out += static_cast<char>(point);
    return 6;
  }
  if (point >= 0x800) out += static_cast<char>(0xe0 | point >> 12);
  out += static_cast<char>(point < 0x800 ? 0xc0 | point >> 6 : 0x80 | (point >> 6 & 0x3f));
  out += static_cast<char>(0x80 | (point & 0x3f));
  return 6;
}

}  // namespace

size_t JsonLines::convert_token(std::string_view text, std::string& out) {
  constexpr std::string_view kSource = "\"source\":";
  if (text[0] == '\\') {
    const size_t kept = out.size();
    const size_t length = unescape(text, out);
    if (in_source_) out.resize(kept);
    return length;
  }
  if (text[0] == ']') {
    if (!in_source_ && in_string_) out += ']';
    if (!in_string_) in_source_ = false;
    return 1;
  }
  // A value ends a line, and starts one if it may begin with a label. Keys stay where they are.
  const char next = text.size() > 1 ? text[1] : '\n';
  const bool is_break = in_string_ ? next != ':' : !is_letter(next);
  out += is_break || text[0] == '\n' ? '\n' : ' ';
  if (text[0] == '\n') {
    at_line_start_ = true;
    in_string_ = false;
  } else if (!in_string_ && text.starts_with(kSource)) {
    std::string_view value = text.substr(kSource.size(), kLookahead - kSource.size());
    value.remove_prefix(leading(value, is_blank));
    source_is_list_ = value.starts_with('[');
    in_source_ = source_is_list_ || value.starts_with('"');
    return kSource.size();
  } else {
    if (in_string_ && !source_is_list_) in_source_ = false;
    in_string_ = !in_string_;
  }
  return 1;
}

size_t JsonLines::convert(std::string_view text, size_t stop, std::string& out) {
  size_t at = 0;
  while (at < stop) {
    if (at_line_start_) {
      at_line_start_ = false;
      in_json_ = looks_like_json(text.substr(at, kLookahead), in_json_);
      in_source_ = in_source_ && in_json_;
    }
    const std::string_view rest = text.substr(at, stop - at);
    if (!in_json_) {
      const size_t end = rest.find('\n');
      at_line_start_ = end != std::string_view::npos;
      const std::string_view line = rest.substr(0, at_line_start_ ? end + 1 : end);
      out += line;
      at += line.size();
      continue;
    }
    const size_t plain = leading(rest, [](char c) { return !is_token(c); });
    const bool is_comma = !in_string_ && plain <= 2 && rest.starts_with(',');
    if (!in_source_ && !is_comma) out += rest.substr(0, plain);
    at += plain;
    if (at < stop) at += convert_token(text.substr(at), out);
  }
  return at;
}

}  // namespace whyoom::report::explain
