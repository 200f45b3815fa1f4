#include "preload/secrets.h"

#include <algorithm>

namespace whyoom {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kMask = "***";
// A name that ends so, or has one of the first few anywhere. Not `--max-tokens` or `--tokenizer`.
constexpr std::string_view kAnywhere[] = {"secret",     "password", "passwd",       "passphrase",
                                          "credential", "apikey",   "authorization"};
constexpr std::string_view kEndings[] = {"token",  "key",    "keyid",     "auth",    "pwd", "pass",
                                         "bearer", "cookie", "signature", "webhook", "dsn"};
// How the tokens of well-known services begin.
constexpr std::string_view kTokenStarts[] = {"hf_",    "sk-",   "ghp_",  "gho_", "github_pat_",
                                             "glpat-", "xoxb-", "xoxp-", "AKIA", "wandb_v1_"};
constexpr size_t kShortestToken = 20;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }
bool is_in_word(char c) {
  return is_digit(c) || is_capital(c) || (c >= 'a' && c <= 'z') || c == '_' || c == '-';
}

bool names_a_secret(std::string_view name) {
  std::string letters;
  for (const char c : name) {
    if (c != '_' && c != '-') letters += is_capital(c) ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return std::ranges::any_of(kEndings, [&](auto end) { return letters.ends_with(end); }) ||
         std::ranges::any_of(kAnywhere,
                             [&](auto part) { return letters.find(part) != letters.npos; });
}

bool is_token(std::string_view word) {
  return word.size() >= kShortestToken && std::ranges::any_of(kTokenStarts, [&](auto start) {
           const std::string_view rest = word.substr(start.size());
           // Unlike a script called hf_finetune_the_model.
           return word.starts_with(start) &&
                  (std::ranges::any_of(rest, is_capital) || rest.find('_') == rest.npos);
         });
}

class Masker {
 public:
  explicit Masker(std::string_view command) : text_(command) {}

  std::string masked() {
    while (at_ < text_.size()) {
      if (is_in_word(text_[at_])) {
        take_word();
      } else if (text_.substr(at_).starts_with("://")) {
        keep(3);
        const std::string_view authority = text_.substr(at_, until("/ \0"sv) - at_);
        if (const size_t user = authority.rfind('@'); user != authority.npos) mask_to(at_ + user);
      } else {
        keep(1);
      }
    }
    return out_;
  }

 private:
  char next() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  size_t until(std::string_view ends) const {
    return std::min(text_.find_first_of(ends, at_), text_.size());
  }
  void keep(size_t bytes) {
    out_ += text_.substr(at_, bytes);
    at_ = std::min(at_ + bytes, text_.size());
  }
  void keep_any(std::string_view these) {
    while (at_ < text_.size() && these.find(text_[at_]) != these.npos) keep(1);
  }
  void mask_to(size_t end) {
    if (end > at_) out_ += kMask;
    at_ = end;
  }

  void take_word() {
    const size_t start = at_;
    const auto end =
        std::find_if_not(text_.begin() + start, text_.end(), is_in_word) - text_.begin();
    const std::string_view word = text_.substr(start, end - start);
    if (is_token(word)) return mask_to(end);
    keep(word.size());
    if (!names_a_secret(word)) return;

    // What leads up to it in its argument, as `--wandb.` does to `key`.
    std::string_view lead = text_.substr(0, end);
    lead.remove_prefix(lead.rfind('\0') + 1);
    const bool is_inside = lead.find_first_of(" \n{?\"'") != lead.npos;
    lead.remove_prefix(lead.find_last_of(" \n") + 1);
    const bool is_flag = lead.starts_with('-') && lead.find('=') == lead.npos;
    if (is_flag && next() == '\0') {
      keep(1);
      if (!text_.substr(at_).starts_with("--")) mask_to(until("\0"sv));
      return;
    }
    keep_any("\\\"'] ");
    const bool is_assigned = next() == '=' || next() == ':';
    if (!is_assigned && (!is_flag || text_.substr(at_).starts_with("--"))) return;
    keep(is_assigned ? 1 : 0);
    if (!is_inside) return mask_to(until("\0"sv));
    keep_any(" \\\"'");
    const char ends[] = {out_.back(), '\0'};
    mask_to(until(ends[0] == '"' || ends[0] == '\'' ? std::string_view(ends, 2)
                  : word.ends_with("zation")        ? "\"'\n\0"sv
                                                    : " &;\n\0"sv));
  }

  std::string_view text_;
  size_t at_ = 0;
  std::string out_;
};

}  // namespace

std::string with_secrets_masked(std::string_view command) { return Masker(command).masked(); }

}  // namespace whyoom
