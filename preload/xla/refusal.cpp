#include "preload/xla/refusal.h"

namespace whyoom::xla {
namespace {

constexpr std::string_view kLeads[] = {"allocate request for ", "allocate ", "allocating "};
constexpr std::string_view kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};

std::optional<Refusal> read_size(std::string_view text) {
  // By hand: the standard library's own would link us to libm.
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const std::string_view rest = text.substr(digits.size());
  double figure = 0;
  double step = 1;
  bool is_past_point = false;
  for (const char digit : digits) {
    is_past_point |= digit == '.';
    if (digit == '.') continue;
    figure = figure * 10 + (digit - '0');
    if (is_past_point) step /= 10;
  }
  figure *= step;
  if (!(figure > 0)) return std::nullopt;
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
