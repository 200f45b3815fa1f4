// One pass over text that arrives in pieces.
#pragma once

#include <string>
#include <string_view>

namespace whyoom::report::explain {

class Filter {
 public:
  virtual ~Filter() = default;

  // The result is valid until the next call.
  std::string_view feed(std::string_view piece, bool is_last) {
    out_.clear();
    pending_ += piece;
    const size_t held_back = is_last ? 0 : kLookahead;
    if (pending_.size() > held_back) {
      pending_.erase(0, convert(pending_, pending_.size() - held_back, out_));
    }
    return out_;
  }

 protected:
  // Held back, so that no token is cut in two by the end of a piece.
  static constexpr size_t kLookahead = 256;

  // Converts every token of `text` that starts before `stop`, and returns where the last one ends.
  virtual size_t convert(std::string_view text, size_t stop, std::string& out) = 0;

 private:
  std::string pending_;
  std::string out_;
};

}  // namespace whyoom::report::explain
