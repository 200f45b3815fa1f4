#include "report/explain/scan.h"

#include "report/explain/anchors.h"
#include "report/explain/characters.h"
#include "report/explain/collector.h"
#include "report/explain/csv.h"
#include "report/explain/input.h"
#include "report/explain/json_lines.h"
#include "report/explain/markup.h"

namespace whyoom::report::explain {
namespace {

// How much text a message can see on either side of its anchor's end.
constexpr size_t kBehind = 512;
constexpr size_t kAhead = 2048;

std::vector<Pattern> compiled_messages() {
  std::vector<Pattern> patterns;
  for (const Message& message : known_messages()) {
    patterns.emplace_back(message.wording, message.default_unit);
  }
  return patterns;
}

Anchors anchors_of(const std::vector<Pattern>& patterns) {
  std::vector<std::string> anchors;
  anchors.reserve(patterns.size());
  for (const Pattern& pattern : patterns) anchors.push_back(pattern.anchor());
  return Anchors(anchors);
}

class Scanner {
 public:
  void feed(std::string_view piece, bool is_last) {
    window_ += prefixes_.feed(markup_.feed(json_.feed(csv_.feed(piece, is_last), is_last), is_last),
                              is_last);
    const size_t stop = window_.size() - (is_last ? 0 : std::min(window_.size(), kAhead));
    while (at_ < stop) {
      for (const uint16_t index : anchors_.next(std::string_view(window_).substr(0, stop), at_)) {
        if (try_message(index)) break;
      }
    }
    follow_writer(at_);
    const size_t dropped = at_ - std::min(at_, kBehind);
    window_.erase(0, dropped);
    window_offset_ += dropped;
    at_ -= dropped;
  }

  Scan finish(std::string damage) {
    feed({}, /*is_last=*/true);
    return {collector_.finish(), std::move(damage), markup_.looks_binary(), markup_.saw_nothing()};
  }

 private:
  void follow_writer(size_t at) {
    if (const auto writer = prefixes_.change_up_to(window_offset_ + at)) {
      collector_.set_writer(*writer);
    }
  }

  // The anchor of this message ends at `at_`.
  bool try_message(size_t index) {
    const std::string_view window = window_;
    const std::string_view ahead = window.substr(at_, kAhead);
    Captures captures;
    const std::optional<size_t> length = patterns_[index].match(ahead, captures);
    if (!length) return false;

    const size_t earliest = at_ - std::min(at_, kBehind);
    size_t start = at_;
    for (size_t left = patterns_[index].anchor().size(); left > 0 && start > earliest;) {
      if (!is_filler(window[--start])) --left;
    }
    const Match match{known_messages()[index],
                      captures,
                      window_offset_ + start,
                      window.substr(earliest, start - earliest),
                      window.substr(start, at_ + *length - start),
                      ahead.substr(*length)};
    if (!fits_context(match.message, match.before, match.after)) return false;
    follow_writer(start);
    collector_.take(match);
    at_ += *length;
    // A message that is all anchor may be the start of a longer one.
    if (*length > 0) anchors_.forget_partial_match();
    return true;
  }

  Csv csv_;
  JsonLines json_;
  Markup markup_;
  Prefixes prefixes_;
  std::vector<Pattern> patterns_ = compiled_messages();
  Anchors anchors_ = anchors_of(patterns_);
  Collector collector_;
  std::string window_;
  uint64_t window_offset_ = 0;
  size_t at_ = 0;
};

}  // namespace

Scan scan_log(const std::string& path) {
  Scanner scanner;
  return scanner.finish(
      read_log(path, [&](std::string_view piece) { scanner.feed(piece, /*is_last=*/false); }));
}

}  // namespace whyoom::report::explain
