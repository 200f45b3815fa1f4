#include "preload/xla/refusal.h"

#include <charconv>

namespace whyoom::xla {
namespace {

constexpr std::string_view kLeads[] = {"allocate request for ", "allocate ", "allocating "};
constexpr std::string_view kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};

std::optional<Refusal> read_size(std::string_view text) {
  double figure = 0;
  const char* end = std::from_chars(text.begin(), text.end(), figure, std::chars_format::fixed).ptr;
  const std::string_view digits(text.begin(), end);
  const std::string_view rest(end, text.end());
  if (digits.empty() || !(figure > 0)) return std::nullopt;
  const size_t point = digits.find('.');
  double step = 1;
  for (size_t i = point; point != std::string_view::npos && i + 1 < digits.size(); ++i) step /= 10;
  double unit = 1;
  for (const std::string_view name : kUnits) {
    constexpr double kMost = 0x1p62;
    if ((rest.starts_with(name) || rest.starts_with(" bytes")) && figure * unit < kMost) {
      return Refusal{static_cast<uint64_t>(figure * unit),
                     unit == 1 ? 0 : static_cast<uint64_t>(step * unit / 2) + 1};
    }
    unit *= 1024;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Refusal> read_refusal(std::string_view message) {
  for (const std::string_view lead : kLeads) {
    for (size_t at = message.find(lead); at != std::string_view::npos;
         at = message.find(lead, at + 1)) {
      const std::string_view rest = message.substr(at + lead.size());
      const auto size = read_size(rest);
      if (!size) continue;
      // "16.00GiB (17179869184B)"
      const size_t space = rest.find(' ');
      const auto exact = space != std::string_view::npos && rest.substr(space).starts_with(" (")
                             ? read_size(rest.substr(space + 2))
                             : std::nullopt;
      return exact ? exact : size;
    }
  }
  return std::nullopt;
}

}  // namespace whyoom::xla
