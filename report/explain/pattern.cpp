#include "report/explain/pattern.h"

#include <algorithm>
#include <cmath>

#include "report/explain/characters.h"

namespace whyoom::report::explain {
namespace {

// In the order of Field.
constexpr std::string_view kPlaceholders[] = {
    "<request>",   "<rounded>",    "<capacity>", "<free>",        "<tensors>", "<in use>",
    "<reserved>",  "<idle>",       "<limit>",    "<own>",         "<process>", "<chunk>",
    "<region>",    "<buffer>",     "<inputs>",   "<temporaries>", "<pool>",    "<free at start>",
    "<host used>", "<host limit>", "<count>",    "<gpu>",         "<pid>",     "<line>",
    "<rank>",      "<shape>",      "<dtype>",    "<node>",        "<op>",      "<allocator>",
    "<file>",      "<function>",   "<...>",      "<..>"};
static_assert(std::size(kPlaceholders) == static_cast<size_t>(Field::kFewWords) + 1);

// Every one of these programs means powers of two, however it spells them.
constexpr std::pair<std::string_view, int> kUnits[] = {
    {"GiB", 30}, {"MiB", 20}, {"KiB", 10}, {"bytes", 0}, {"TiB", 40}, {"PiB", 50}, {"EiB", 60},
    {"GB", 30},  {"MB", 20},  {"KB", 10},  {"kB", 10},   {"TB", 40},  {"Bytes", 0}};
constexpr std::pair<char, int> kUnitLetters[] = {{'B', 0}, {'K', 10}, {'M', 20}, {'G', 30}};

constexpr size_t kLongestText = 400;
constexpr size_t kLongestSkip = 900;
constexpr size_t kFewWordsLength = 48;
constexpr size_t kLongestNumber = 32;

constexpr CharacterSet is_in_number("0123456789.,");
constexpr CharacterSet is_name_punctuation("/.<>-\\");

bool take_literal(std::string_view& text, std::string_view literal) {
  size_t at = 0;
  for (const char wanted : literal) {
    while (at < text.size() && is_filler(text[at])) ++at;
    if (at == text.size() || text[at++] != wanted) return false;
  }
  text.remove_prefix(at);
  return true;
}

struct Number {
  int64_t whole = 0;  // at most kExabyte
  double fraction = 0;
  double precision = 1;
};

std::optional<Number> take_number(std::string_view& text, bool is_size, bool across_lines) {
  if (text.empty() || !is_digit(text[0])) return std::nullopt;
  const auto digit_at = [&](size_t at) {
    if (across_lines && at < text.size() && text[at] == '\n') ++at;
    return at < text.size() && is_digit(text[at]);
  };
  Number number;
  bool in_fraction = false;
  size_t at = 0;
  for (; at < std::min(text.size(), kLongestNumber); ++at) {
    const char c = text[at];
    if (is_digit(c) && in_fraction) {
      number.precision /= 10;
      number.fraction += (c - '0') * number.precision;
    } else if (is_digit(c)) {
      number.whole = number.whole > kExabyte / 10
                         ? kExabyte
                         : std::min(kExabyte, number.whole * 10 + (c - '0'));
    } else if (c == '.' && is_size && !in_fraction && digit_at(at + 1)) {
      in_fraction = true;
    } else {
      const bool groups_thousands =
          c == ',' && is_size && leading(text.substr(at + 1, 4), is_digit) == 3;
      if (!groups_thousands && !(c == '\n' && across_lines)) break;
    }
  }
  text.remove_prefix(at);
  return number;
}

std::optional<int64_t> take_unit(std::string_view& text) {
  const std::string_view word = text.substr(leading(text, is_filler));
  if (word.empty() || !is_letter(word[0])) return std::nullopt;
  for (const auto& [name, shift] : kUnits) {
    if (take_literal(text, name)) return int64_t{1} << shift;
  }
  if (text.size() > 1 && is_letter(text[1])) return std::nullopt;
  for (const auto& [letter, shift] : kUnitLetters) {
    if (text[0] != letter) continue;
    text.remove_prefix(1);
    return int64_t{1} << shift;
  }
  return std::nullopt;
}

Figure scaled(const Number& number, int64_t unit) {
  if (unit == 1) return {number.whole, 0};
  const auto factor = static_cast<double>(unit);
  const double bytes = (static_cast<double>(number.whole) + number.fraction) * factor;
  return {std::llround(std::min(bytes, static_cast<double>(kExabyte))),
          std::llround(std::ceil(number.precision * factor / 2))};
}

// A number goes on in the next line only if a unit or the literal proves that it was wrapped.
std::optional<Figure> take_figure(std::string_view& text, bool is_size, int64_t default_unit,
                                  std::string_view literal) {
  const std::string_view start = text.substr(leading(text, is_filler));
  const size_t length = leading(start.substr(0, kLongestNumber), is_in_number);
  const bool ends_line = start.substr(length).starts_with('\n');
  for (const bool across_lines : {true, false}) {
    if (across_lines && !ends_line) continue;
    std::string_view rest = start;
    const std::optional<Number> number = take_number(rest, is_size, across_lines);
    if (!number) break;
    const std::optional<int64_t> unit = is_size ? take_unit(rest) : std::nullopt;
    if (is_size && !unit && default_unit == 0) continue;
    if ((across_lines && !unit && literal.empty()) || !take_literal(rest, literal)) continue;
    text = rest;
    return scaled(*number, is_size ? unit.value_or(default_unit) : 1);
  }
  return std::nullopt;
}

std::optional<std::string_view> take_until(std::string_view& text, std::string_view literal,
                                           size_t longest) {
  const std::string_view reach = text.substr(0, longest);
  for (size_t at = reach.find(literal[0]); at != std::string_view::npos;
       at = reach.find(literal[0], at + 1)) {
    std::string_view rest = text.substr(at);
    if (!take_literal(rest, literal)) continue;
    text = rest;
    return reach.substr(0, at);
  }
  return std::nullopt;
}

size_t reach_of(Field field) {
  if (field == Field::kFewWords || field == Field::kDtype) return kFewWordsLength;
  return field == Field::kAnything ? kLongestSkip : kLongestText;
}

size_t name_length(std::string_view text) {
  return leading(text.substr(0, kLongestText),
                 [](char c) { return is_in_word(c) || is_name_punctuation(c); });
}

// A name may be missing, so the next line adds to it only if that line holds nothing else, and is
// not a statement that a traceback quotes.
std::string_view take_name(std::string_view& text) {
  const auto is_space = [](char c) { return c == ' '; };
  text.remove_prefix(leading(text, is_space));
  size_t length = name_length(text);
  if (text.substr(length).starts_with('\n')) {
    const size_t start = length + 1 + (length == 0 ? leading(text.substr(1), is_space) : 0);
    const std::string_view more = text.substr(start, name_length(text.substr(start)));
    const bool is_alone = !more.empty() && text.substr(start + more.size()).starts_with('\n');
    if (is_alone && more != "raise" && (length == 0 || is_lower(more[0]) || more[0] == '_')) {
      length = start + more.size();
    }
  }
  const std::string_view name = text.substr(0, length);
  text.remove_prefix(length);
  return name;
}

}  // namespace

std::optional<Figure> Captures::figure(Field field) const {
  for (const Capture& capture : *this) {
    if (capture.field == field) return capture.figure;
  }
  return std::nullopt;
}

std::string Captures::text(Field field) const {
  for (const Capture& capture : *this) {
    if (capture.field != field) continue;
    std::string_view raw = capture.text;
    if (field == Field::kFile && !contains(raw, "\n")) return std::string(raw);
    std::string joined(raw);
    // Only a path has spaces and backslashes of its own.
    std::erase_if(joined, [&](char c) { return field == Field::kFile ? c == '\n' : is_filler(c); });
    return joined;
  }
  return {};
}

Pattern::Pattern(std::string_view wording, int64_t default_unit) : default_unit_(default_unit) {
  while (!wording.empty()) {
    const auto* placeholder = std::find_if(std::begin(kPlaceholders), std::end(kPlaceholders),
                                           [&](auto name) { return wording.starts_with(name); });
    if (placeholder != std::end(kPlaceholders)) {
      steps_.push_back({static_cast<Field>(placeholder - std::begin(kPlaceholders)), {}});
      wording.remove_prefix(placeholder->size());
      continue;
    }
    if (wording[0] == '|') {
      steps_.emplace_back();
    } else if (!is_filler(wording[0])) {
      (steps_.empty() ? anchor_ : steps_.back().literal) += wording[0];
    }
    wording.remove_prefix(1);
  }
}

std::optional<size_t> Pattern::match(std::string_view text, Captures& captures) const {
  const size_t full = text.size();
  for (const auto& [field, literal] : steps_) {
    if (!field) {
      if (!take_literal(text, literal)) return std::nullopt;
    } else if (*field < Field::kShape) {
      const auto figure = take_figure(text, *field < Field::kCount, default_unit_, literal);
      if (!figure) return std::nullopt;
      captures.add({*field, *figure, {}});
    } else if (literal.empty()) {
      captures.add({*field, {}, take_name(text)});
    } else {
      const auto taken = take_until(text, literal, reach_of(*field));
      if (!taken) return std::nullopt;
      if (*field < Field::kAnything) captures.add({*field, {}, *taken});
    }
  }
  return full - text.size();
}

}  // namespace whyoom::report::explain
