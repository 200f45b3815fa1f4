// Classes of characters, whatever the locale.
#pragma once

#include <array>
#include <string_view>

namespace whyoom::report::explain {

class CharacterSet {
 public:
  constexpr explicit CharacterSet(std::string_view members) {
    for (const char c : members) members_[static_cast<unsigned char>(c)] = true;
  }
  constexpr bool operator()(char c) const { return members_[static_cast<unsigned char>(c)]; }

 private:
  std::array<bool, 256> members_{};
};

// What wrapping, pasting and Markdown add to a message or take from it. Matching ignores these.
inline constexpr CharacterSet is_filler(" \t\n*`\\");

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool is_letter(char c) { return is_lower(c) || (c >= 'A' && c <= 'Z'); }
constexpr bool is_in_word(char c) { return is_letter(c) || is_digit(c) || c == '_'; }

constexpr bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// How many characters at the start of `text` pass the test.
template <typename Test>
constexpr size_t leading(std::string_view text, const Test& test) {
  size_t count = 0;
  while (count < text.size() && test(text[count])) ++count;
  return count;
}

// The characters at the end of `text` that pass the test.
template <typename Test>
constexpr std::string_view trailing(std::string_view text, const Test& test) {
  size_t start = text.size();
  while (start > 0 && test(text[start - 1])) --start;
  return text.substr(start);
}

}  // namespace whyoom::report::explain
