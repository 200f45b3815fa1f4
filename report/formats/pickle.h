// Writes Python's pickle, protocol 4: plain data only, in the opcodes that memory_viz's page reads.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace whyoom::report {

class Pickle {
 public:
  void value(int64_t number) {
    const bool is_small = number >= 0 && number <= INT32_MAX;
    out_ += is_small ? "J" : "\x8a\x08";
    little_endian(number, is_small ? 4 : 8);
  }

  // It must be valid UTF-8.
  void value(std::string_view text) {
    shared(text, [&] {
      out_ += 'X';
      little_endian(text.size(), 4);
      out_ += text;
    });
  }

  void none() { out_ += 'N'; }

  template <typename Value>
  void field(std::string_view key, const Value& content) {
    value(key);
    value(content);
  }

  // Each takes a function that writes the contents.
  template <typename Write>
  void dict(Write write) {
    container("}(", write, 'u');
  }
  template <typename Write>
  void list(Write write) {
    container("(", write, 'l');
  }
  template <typename Write>
  void tuple(Write write) {
    container("(", write, 't');
  }

  // Writes an object the first time that its key is given, and refers to it after that.
  template <typename Write>
  void shared(std::string_view key, Write write) {
    if (const auto known = memo_.find(key); known != memo_.end()) {
      out_ += 'j';
      return little_endian(known->second, 4);
    }
    write();
    out_ += '\x94';
    memo_.emplace(key, memo_.size());
  }

  std::string finish() { return std::move(out_ += '.'); }

 private:
  template <typename Write>
  void container(std::string_view start, Write write, char end) {
    out_ += start;
    write();
    out_ += end;
  }

  void little_endian(uint64_t number, int bytes) {
    for (int i = 0; i < bytes; ++i) out_ += static_cast<char>(number >> (8 * i));
  }

  std::string out_ = "\x80\x04";
  std::map<std::string, size_t, std::less<>> memo_;
};

}  // namespace whyoom::report
