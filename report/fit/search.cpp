#include "report/fit/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "report/error.h"

namespace whyoom::report::fit {
namespace {

constexpr std::string_view kPlace = "{}";

std::optional<int64_t> whole_number(std::string_view text) {
  int32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && number >= 0 ? std::optional(number)
                                                                  : std::nullopt;
}

// Memory is mostly linear in the value, so two runs that fit point near the answer. Where that
// misleads, the steps away from the guess double.
class Guesser {
 public:
  explicit Guesser(Range range) : fails_(range.high + 1), end_(fails_) {}

  void fitted(int64_t value, int64_t peak, int64_t room) {
    const int64_t before = std::exchange(fits_, value);
    const int64_t rise = peak - std::exchange(peak_, peak);
    streak_ = std::max(streak_, 0) + 1;
    line_.reset();
    if (before < 0 || rise <= 0) return;
    const double per_unit = static_cast<double>(rise) / static_cast<double>(value - before);
    const double usable = 0.97 * static_cast<double>(room);  // a pool wastes a little
    line_ = value + static_cast<int64_t>(std::min((usable - static_cast<double>(peak)) / per_unit,
                                                  static_cast<double>(INT32_MAX)));
  }

  void failed(int64_t value) {
    fails_ = value;
    streak_ = std::min(streak_, 0) - 1;
  }

  std::optional<int64_t> next() {
    const int64_t gap = fails_ - fits_;
    if (gap <= 1) return std::nullopt;
    const bool has_failed = fails_ != end_;
    int64_t value = fits_ + gap / 2;
    if (++guesses_ > kMostGuesses || (has_failed && (!line_ || *line_ > fails_ + fails_ / 4))) {
      return value;
    }
    if (!line_) {
      value = std::max(8 * fits_, fits_ + 8);
    } else if (streak_ < 0) {
      value = std::max(value, fails_ - stride(fails_, -streak_));
    } else if (*line_ >= fails_ && has_failed) {
      value = fits_ + (gap + 1) / 2;
    } else {
      value = std::max(*line_, std::min(value, fits_ + stride(fits_, std::max(streak_ - 2, 1))));
    }
    return std::clamp(value, fits_ + 1, fails_ - 1);
  }

 private:
  static constexpr int kMostGuesses = 8;  // after which it bisects

  static int64_t stride(int64_t value, int repeats) {
    return std::max<int64_t>(value / 50, 1) << (repeats - 1);
  }

  int64_t fits_ = -1;
  int64_t fails_;
  int64_t end_;
  int64_t peak_ = 0;
  std::optional<int64_t> line_;  // the value at which the card would be full
  int streak_ = 0;               // of runs that fitted, or less than zero: that failed
  int guesses_ = 0;
};

}  // namespace

Range parse_range(const std::string& text, const std::vector<std::string>& command) {
  const size_t dots = text.find("..");
  const auto low = whole_number(std::string_view(text).substr(0, dots));
  const auto high = dots != std::string::npos ? whole_number(text.substr(dots + 2)) : std::nullopt;
  if (!low || !high || *low > *high) {
    throw UserError(
        fmt::format("--search '{}' is not a range of whole numbers; write one like 1..512", text));
  }
  if (with_value(command, 0) == command)
    throw UserError("--search needs {} in the command, as in: python train.py --batch {}");
  return {*low, *high};
}

std::vector<std::string> with_value(std::vector<std::string> command, int64_t value) {
  for (std::string& word : command) {
    for (size_t at = 0; (at = word.find(kPlace, at)) != std::string::npos;)
      word.replace(at, kPlace.size(), std::to_string(value));
  }
  return command;
}

std::optional<Found> largest_value(Runner& runner, const std::vector<std::string>& command,
                                   Range range, int64_t card, Horizon horizon) {
  std::optional<Found> found;
  Guesser guesser(range);
  for (std::optional<int64_t> value = range.low; value; value = guesser.next()) {
    Trial trial =
        runner.run(with_value(command, *value), card, horizon, fmt::format("{{}} = {}", *value));
    require_sound(trial);
    if (!trial.has_run()) {
      if (!found) break;
      guesser.failed(*value);
      continue;
    }
    const Moment& peak = *trial.peak();
    guesser.fitted(*value, peak.live_bytes(), peak.ledger.limit.value_or(card - runner.context()));
    found = {*value, std::move(trial)};
  }
  return found;
}

}  // namespace whyoom::report::fit
