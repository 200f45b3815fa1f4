// Turns a log that was exported as CSV into its messages, oldest first. Other text passes through.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace whyoom::report::explain {

class Csv {
 public:
  // The result is valid until the next call.
  std::string_view feed(std::string_view piece, bool is_last);

 private:
  enum class State : uint8_t { kUndecided, kPlain, kCells, kQuoted, kAfterQuote };

  void decide();
  void take(char c);
  void end_cell();
  void end_row();
  void flush();

  State state_ = State::kUndecided;
  char separator_ = ',';
  std::optional<size_t> message_column_;  // or else the longest cell
  std::optional<size_t> time_column_;
  std::string start_;
  size_t column_ = 0;
  std::string cell_;
  std::pair<std::string, std::string> row_;  // its time and message
  std::vector<std::pair<std::string, std::string>> rows_;
  size_t held_ = 0;
  std::string out_;
};

}  // namespace whyoom::report::explain
