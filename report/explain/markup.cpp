#include "report/explain/markup.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "report/explain/characters.h"

namespace whyoom::report::explain {
namespace {

using namespace std::string_view_literals;
using Replacement = std::pair<std::string_view, std::string_view>;

constexpr CharacterSet is_special(
    "\0\1\2\3\4\5\6\a\b\v\f\r\16\17\20\21\22\23\24\25\26\27\30\31\32\33\34\35\36\37[&<\xc2\xe2"sv);
constexpr CharacterSet is_parameter("0123456789;?");

constexpr Replacement kEntities[] = {{"&quot;", "\""},  {"&apos;", "'"},  {"&lt;", "<"},
                                     {"&gt;", ">"},     {"&nbsp;", " "},  {"&amp;", "&"},
                                     {"&ldquo;", "\""}, {"&rdquo;", "\""}};
// What forums make of quotes, dashes and spaces, and the sides of Rich's boxes.
constexpr Replacement kTypography[] = {
    {"\u201c", "\""},  {"\u201d", "\""}, {"\u2018", "'"}, {"\u2019", "'"}, {"\u2013", "--"},
    {"\u2192", "-->"}, {"\u00a0", " "},  {"\u202f", " "}, {"\u200b", ""},  {"\u2502", " "}};
// By name, since `<module>` and `<stdin>` are no tags.
constexpr Replacement kTags[] = {{"br", "\n"}, {"p", "\n"},  {"div", "\n"},  {"pre", "\n"},
                                 {"li", "\n"}, {"span", ""}, {"code", ""},   {"b", ""},
                                 {"i", ""},    {"em", ""},   {"strong", ""}, {"a", ""}};
// How the escape character is left once a log has been through a pager, a clipboard or syslog.
constexpr std::string_view kSpelledEscapes[] = {"^[",      "\\x1b",  "\\033", "#033",
                                                "\\u001b", "\ufffd", "\u241b"};

// Each of these returns the length of what it took from the start of `text`, or zero.

size_t replace(std::span<const Replacement> table, std::string_view text, std::string& out) {
  for (const auto& [from, to] : table) {
    if (!text.starts_with(from)) continue;
    out += to;
    return from.size();
  }
  return 0;
}

size_t terminal_sequence(std::string_view text) {
  if (text.starts_with("\33]")) {  // a title or a link
    const size_t end = text.find_first_of("\a\33\n", 2);
    return end == std::string_view::npos ? 2 : end;
  }
  if (text.starts_with("\33(")) return std::min<size_t>(text.size(), 3);
  if (!text.starts_with("\33[")) return 1;
  const size_t end = 2 + leading(text.substr(2), is_parameter);
  return end < text.size() && is_letter(text[end]) ? end + 1 : end;
}

size_t colour_without_escape(std::string_view text, std::string& out) {
  const size_t end = 1 + leading(text.substr(1), is_parameter);
  if (end == 1 || end == text.size() || text[end] != 'm') return 0;
  for (const std::string_view spelled : kSpelledEscapes) {
    if (out.ends_with(spelled)) out.resize(out.size() - spelled.size());
  }
  return end + 1;
}

size_t entity(std::string_view text, std::string& out) {
  if (!text.starts_with("&#")) return replace(kEntities, text, out);
  const bool is_hex = text.starts_with("&#x");
  unsigned point = 0;
  const char* end =
      std::from_chars(text.begin() + (is_hex ? 3 : 2), text.end(), point, is_hex ? 16 : 10).ptr;
  if (end == text.end() || *end != ';') return 0;
  out += point == '\n' || (point >= ' ' && point < 0x7f) ? static_cast<char>(point) : ' ';
  return end + 1 - text.begin();
}

size_t tag(std::string_view text, std::string& out) {
  const size_t start = text.starts_with("</") ? 2 : 1;
  const std::string_view name = text.substr(start, leading(text.substr(start), is_lower));
  const std::string_view rest = text.substr(start + name.size());
  if (!rest.starts_with('>') && !rest.starts_with(' ') && !rest.starts_with('/')) return 0;
  for (const auto& [known, to] : kTags) {
    const size_t end = name == known ? text.find('>') : std::string_view::npos;
    if (end == std::string_view::npos) continue;
    out += to;
    return end + 1;
  }
  return 0;
}

}  // namespace

size_t Markup::convert_token(std::string_view text, std::string& out) {
  size_t length = 0;
  switch (text[0]) {
    case '\r':
      if (!text.starts_with("\r\n")) out += '\n';
      return 1;
    case '\33':
      return terminal_sequence(text);
    case '\0':
    case '\b':
      return leading(text, [&](char c) { return c == text[0]; });
    case '[':
      length = colour_without_escape(text, out);
      break;
    case '&':
      length = entity(text, out);
      break;
    case '<':
      length = tag(text, out);
      break;
    case '\xc2':
    case '\xe2':
      // The blocks of a progress bar come by the million.
      while (text.substr(length).starts_with("\xe2\x96") && length + 3 <= text.size()) length += 3;
      if (length > 0) out += '#';
      if (length == 0) length = replace(kTypography, text, out);
      break;
    default:
      ++stray_controls_;
      return 1;
  }
  if (length == 0) out += text[0];
  return std::max<size_t>(length, 1);
}

size_t Markup::convert(std::string_view text, size_t stop, std::string& out) {
  size_t at = 0;
  while (at < stop) {
    const size_t plain = leading(text.substr(at, stop - at), [](char c) { return !is_special(c); });
    out += text.substr(at, plain);
    at += plain;
    if (at < stop) at += convert_token(text.substr(at, kLookahead), out);
  }
  bytes_ += at;
  return at;
}

}  // namespace whyoom::report::explain
