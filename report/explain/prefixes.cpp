#include "report/explain/prefixes.h"

#include <charconv>

#include "report/explain/characters.h"

namespace whyoom::report::explain {
namespace {

constexpr CharacterSet is_margin(" \t>");
constexpr CharacterSet is_in_time("0123456789-:.,+TZ");
constexpr size_t kRankDigits = 5;

// Each of these returns the length of the prefix at the start of `line`, or zero.

// `2024-05-01T12:00:00Z` or `12:00:00.123`, in brackets or not.
size_t time_stamp(std::string_view line) {
  const size_t start = line.starts_with('[') ? 1 : 0;
  const std::string_view stamp = line.substr(start, leading(line.substr(start), is_in_time));
  const bool is_date = stamp.size() >= 10 && stamp[4] == '-' && stamp[7] == '-';
  const bool is_time = stamp.size() >= 8 && stamp[2] == ':' && stamp[5] == ':';
  if (!is_date && !is_time) return 0;
  const size_t end = start + stamp.size();
  return line.substr(end).starts_with(']') ? end + 1 : end;
}

size_t rank_label(std::string_view line, Writer& writer) {
  // torch.distributed, torchrun, Open MPI, MPICH and srun.
  constexpr std::pair<std::string_view, std::string_view> kAround[] = {{"[rank", "]:"},
                                                                       {"[rank", "]"},
                                                                       {"[default", "]:"},
                                                                       {"[1,", "]<stderr>:"},
                                                                       {"[1,", "]<stdout>:"},
                                                                       {"[", "]<stderr>:"},
                                                                       {"[", "]<stdout>:"},
                                                                       {"[", "] "},
                                                                       {"", ": "},
                                                                       {"", ":\n"}};
  if (!line.starts_with('[') && (line.empty() || !is_digit(line[0]))) return 0;
  for (const auto& [before, after] : kAround) {
    if (!line.starts_with(before)) continue;
    const size_t digits = leading(line.substr(before.size()), is_digit);
    const size_t end = before.size() + digits;
    if (digits == 0 || digits > kRankDigits || !line.substr(end).starts_with(after)) continue;
    int rank = 0;
    std::from_chars(line.data() + before.size(), line.data() + end, rank);
    writer = {rank, rank};
    return end + after.size() - (after.ends_with('\n') ? 1 : 0);
  }
  return 0;
}

// Ray's and vLLM's `(Worker pid=123)`, and Docker Compose's `worker-1  |`.
size_t named_label(std::string_view line, Writer& writer) {
  size_t end = 0;
  if (line.starts_with('(')) {
    end = line.find(')');
    if (end == std::string_view::npos || !contains(line.substr(0, end), "pid=")) return 0;
  } else {
    end = leading(line, [](char c) { return is_in_word(c) || c == '-'; });
    const size_t gap = leading(line.substr(end), [](char c) { return c == ' '; });
    if (end == 0 || gap == 0 || !is_letter(line[0]) || !line.substr(end + gap).starts_with("| ")) {
      return 0;
    }
    end += gap;
  }
  writer.id = static_cast<uint32_t>(std::hash<std::string_view>()(line.substr(0, end)));
  return end + 1;
}

size_t prefixes(std::string_view line, Writer& writer) {
  size_t at = 0;
  for (size_t length = 1; length > 0; at += length) {
    at += leading(line.substr(at), is_margin);
    const std::string_view rest = line.substr(at);
    if (rest.empty() || !(is_in_word(rest[0]) || rest[0] == '[' || rest[0] == '(')) break;
    length = time_stamp(rest);
    if (length == 0) length = rank_label(rest, writer);
    if (length == 0) length = named_label(rest, writer);
  }
  return at;
}

}  // namespace

std::optional<Writer> Prefixes::change_up_to(uint64_t offset) {
  std::optional<Writer> writer;
  for (; !changes_.empty() && changes_.front().first <= offset; changes_.pop_front()) {
    // A line with no label most likely continues the one before it.
    const std::optional<uint32_t> last_id = writer ? writer->id : std::nullopt;
    writer = changes_.front().second;
    if (!writer->id) writer->id = last_id;
  }
  return writer;
}

size_t Prefixes::convert(std::string_view text, size_t stop, std::string& out) {
  size_t at = 0;
  while (at < stop) {
    if (at_line_start_ && text[at] != '\n') {
      at_line_start_ = false;
      Writer writer;
      const size_t length = prefixes(text.substr(at, kLookahead), writer);
      if (writer != latest_) changes_.emplace_back(written_ + out.size(), writer);
      latest_ = writer;
      // The space tells a new line from the rest of a word that was wrapped.
      if (length > 0 && !writer.id && text[at] != '>') out += ' ';
      at += length;
      continue;
    }
    const std::string_view rest = text.substr(at, stop - at);
    const size_t end = rest.find('\n');
    at_line_start_ = end != std::string_view::npos;
    const std::string_view line = rest.substr(0, at_line_start_ ? end + 1 : end);
    out += line;
    at += line.size();
  }
  written_ += out.size();
  return at;
}

}  // namespace whyoom::report::explain
