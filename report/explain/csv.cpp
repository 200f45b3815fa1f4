#include "report/explain/csv.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "report/explain/characters.h"

namespace whyoom::report::explain {
namespace {

constexpr size_t kLongestHeader = 4096;
constexpr size_t kLongestCell = 1 << 20;
constexpr size_t kMostHeld = 32 << 20;  // a longer export is put in order piece by piece

// Best first, in lower case and without a leading @.
constexpr std::string_view kMessageNames[] = {"message", "textpayload",    "jsonpayload.message",
                                              "content", "line",           "body",
                                              "log",     "fields.message", "text",
                                              "msg",     "_raw",           "logmessage"};
constexpr std::string_view kTimeNames[] = {"tsns", "timestamp", "date",
                                           "time", "_time",     "timegenerated"};

std::vector<std::string> names_in(std::string_view header, char separator) {
  std::vector<std::string> names(1);
  for (const unsigned char c : header) {
    if (static_cast<char>(c) == separator) {
      names.emplace_back();
    } else if (c != '"' && c != '@' && c != '\r' && c != ' ') {
      names.back() += static_cast<char>(std::tolower(c));
    }
  }
  return names;
}

template <size_t Count>
std::optional<size_t> column_of(const std::vector<std::string>& names,
                                const std::string_view (&wanted)[Count]) {
  for (const std::string_view name : wanted) {
    if (const auto found = std::ranges::find(names, name); found != names.end())
      return found - names.begin();
  }
  return std::nullopt;
}

}  // namespace

void Csv::decide() {
  std::string_view text = start_;
  if (text.starts_with("sep="))
    text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);  // for Excel
  const std::string_view header = text.substr(0, text.find('\n'));
  state_ = State::kPlain;
  for (const char separator : {',', ';', '\t'}) {
    const std::vector<std::string> names = names_in(header, separator);
    message_column_ = column_of(names, kMessageNames);
    time_column_ = column_of(names, kTimeNames);
    // With no header, a row begins with its time and a quote.
    const size_t stamp = leading(header, CharacterSet("0123456789-:.TZ +"));
    const bool is_bare =
        stamp >= 10 && header.substr(stamp).starts_with(std::string{separator, '"'});
    if (!is_bare && !(message_column_ && header.size() < kLongestHeader && !contains(header, "{")))
      continue;
    if (names.size() == 1 && separator != '\t') continue;
    if (is_bare) std::tie(message_column_, time_column_) = std::pair(std::nullopt, 0);
    separator_ = separator;
    state_ = State::kCells;
    for (const char c : text.substr(is_bare ? 0 : header.size())) take(c);
    return;
  }
  out_ += start_;
}

void Csv::end_cell() {
  if (column_ == time_column_) row_.first = cell_.substr(0, 64);
  if (message_column_ ? column_ == message_column_
                      : column_ != time_column_ && cell_.size() > row_.second.size())
    row_.second = cell_;
  cell_.clear();
  ++column_;
}

void Csv::end_row() {
  const bool is_blank = column_ == 0 && cell_.empty();
  end_cell();
  column_ = 0;
  held_ += row_.second.size() + sizeof row_;
  if (!is_blank) rows_.push_back(std::exchange(row_, {}));
  if (held_ > kMostHeld) flush();
}

void Csv::take(char c) {
  if (c == '"' && (state_ != State::kCells || cell_.empty())) {
    if (state_ == State::kAfterQuote) cell_ += c;
    state_ = state_ == State::kQuoted ? State::kAfterQuote : State::kQuoted;
    return;
  }
  if (state_ == State::kAfterQuote) state_ = State::kCells;
  if (state_ == State::kCells && c == separator_) return end_cell();
  if (state_ == State::kCells && c == '\n') return end_row();
  if (state_ == State::kQuoted || c != '\r') cell_ += c;
  // A quote that is never closed must not hide the rest.
  if (cell_.size() > kLongestCell) {
    flush();
    out_ += std::exchange(cell_, " ");
  }
}

// Many rows share a time, so an export that is newest first is turned round, and not sorted.
void Csv::flush() {
  const auto time_of = [](const auto& row) {
    return std::pair(row.first.size(), std::string_view(row.first));
  };
  int64_t rises = 0;
  for (size_t i = 1; i < rows_.size(); ++i) {
    if (rows_[i].first.size() == rows_[i - 1].first.size())
      rises += (time_of(rows_[i]) > time_of(rows_[i - 1]) ? 1 : 0) -
               (time_of(rows_[i]) < time_of(rows_[i - 1]) ? 1 : 0);
  }
  if (rises < 0) std::ranges::reverse(rows_);
  for (const auto& [time, message] : rows_)
    out_.append(message).append(message.ends_with('\n') ? "" : "\n");
  rows_.clear();
  held_ = 0;
}

std::string_view Csv::feed(std::string_view piece, bool is_last) {
  out_.clear();
  if (state_ == State::kPlain) return piece;
  if (state_ == State::kUndecided) {
    start_ += piece;
    if (is_last || start_.size() >= kLongestHeader) decide();
  } else {
    for (const char c : piece) take(c);
  }
  if (is_last && state_ != State::kPlain) {
    end_row();
    flush();
  }
  return out_;
}

}  // namespace whyoom::report::explain
