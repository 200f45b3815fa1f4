#include "report/terminal.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace whyoom::report {
namespace {

constexpr size_t kMargin = 11;

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

// The length of the harmless character at the start of `text`, or zero if there is none.
size_t harmless_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t point = lead & (0x7f >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!is_continuation(byte)) return 0;
    point = point << 6 | (byte & 0x3f);
  }
  constexpr uint32_t kSmallest[] = {0, 0, 0xa0, 0x800, 0x10000};  // below 0xa0 are controls
  const bool reorders =
      (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  const bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
  return point >= kSmallest[length] && point <= 0x10ffff && !reorders && !is_surrogate ? length : 0;
}

size_t offset_of_character(std::string_view text, size_t index) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (!is_continuation(text[at]) && index-- == 0) return at;
  }
  return text.size();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t length = harmless_length(text);
    out += length > 0 ? std::string(text.substr(0, length))
                      : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

size_t width_of(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
}

std::string shortened(std::string_view text, size_t width) {
  constexpr std::string_view kDots = "...";
  const size_t full = width_of(text);
  if (full <= width || width <= kDots.size()) return std::string(text);
  const size_t head = (width - kDots.size()) / 3;
  const size_t tail = width - kDots.size() - head;
  return fmt::format("{}{}{}", text.substr(0, offset_of_character(text, head)), kDots,
                     text.substr(offset_of_character(text, full - tail)));
}

std::string shell_quoted(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("%+,-./:=@_").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);
  std::string out = "'";
  for (const char c : text) out += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return out + "'";
}

std::string paragraph(std::string_view label, std::span<const std::string> parts,
                      std::string_view separator) {
  std::string out = fmt::format("{:<{}}", label, kMargin);
  size_t column = kMargin;
  for (const std::string& raw : parts) {
    const std::string part = shortened(printable(raw), kColumns - kMargin);
    if (column > kMargin && column + separator.size() + width_of(part) > kColumns) {
      out += "\n" + std::string(kMargin, ' ');
      column = kMargin;
    } else if (column > kMargin) {
      out += separator;
      column += separator.size();
    }
    out += part;
    column += width_of(part);
  }
  return out + "\n";
}

std::string paragraph(std::string_view label, std::string_view sentence) {
  std::vector<std::string> words(1);
  for (const char c : sentence) c == ' ' ? void(words.emplace_back()) : words.back().push_back(c);
  return paragraph(label, words, " ");
}

std::string table(std::vector<std::vector<std::string>> rows) {
  constexpr size_t kGap = 2;
  constexpr size_t kFlushRight = 2;
  std::vector<size_t> widths;
  for (auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = shortened(printable(row[column]), kColumns);
      widths[column] = std::max(widths[column], width_of(row[column]));
    }
  }
  while (std::accumulate(widths.begin(), widths.end(), kGap * widths.size()) > kColumns + kGap) {
    --*std::max_element(widths.begin(), widths.end());
  }

  std::string out;
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string cell = shortened(row[column], widths[column]);
      const std::string padding(widths[column] - std::min(widths[column], width_of(cell)), ' ');
      const bool is_title = column == 0 && &row == &rows.front();
      line += column < kFlushRight && !is_title ? padding + cell : cell + padding;
      line.append(kGap, ' ');
    }
    out += line.erase(line.find_last_not_of(' ') + 1) + "\n";
  }
  return out;
}

}  // namespace whyoom::report
