// CUPTI's constants and structs, as far as we read them. A test holds them against its headers.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace whyoom::cupti {

constexpr uint32_t kDriverDomain = 1;
constexpr uint32_t kResourceDomain = 3;
constexpr uint32_t kContextEnds = 2;
constexpr uint32_t kOnEntry = 0;
constexpr int kOtherSubscriber = 39;

struct CallbackData {
  uint32_t site;
  const char* function;
  const char* parameters;
  const int* result;  // only on exit
  const char* symbol;
  void* context;
};

struct ResourceData {
  void* context;
};

// A call's parameters are a struct of its arguments, in order.
inline void read_arguments(const char* parameters, std::string_view widths,
                           std::span<uint64_t> words) {
  size_t offset = 0;
  for (size_t i = 0; i < widths.size(); ++i) {
    const size_t bytes = widths[i] == 'w' ? 8 : 4;
    offset += -offset % bytes;
    words[i] = 0;
    std::memcpy(&words[i], parameters + offset, bytes);
    offset += bytes;
  }
}

}  // namespace whyoom::cupti
