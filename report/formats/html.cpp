// One page that opens offline. page/ has its source.
#include <fmt/format.h>
#include <zlib.h>

#include "report/formats/formats.h"
#include "report/formats/page/page.h"
#include "report/formats/page_data.h"

namespace whyoom::report {
namespace {

constexpr std::string_view kPlace = "<!-- the report -->";
constexpr size_t kMostUnpacked = 1 << 20;

std::string deflated(const std::string& text) {
  constexpr int kLevel = 4;
  uLongf size = compressBound(text.size());
  std::string out(size, '\0');
  if (compress2(reinterpret_cast<Bytef*>(out.data()), &size,
                reinterpret_cast<const Bytef*>(text.data()), text.size(), kLevel) != Z_OK)
    throw std::bad_alloc();
  out.resize(size);
  return out;
}

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string out;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(bytes.size() - at, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i) bits |= static_cast<uint8_t>(bytes[at + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) out += i <= count ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return out;
}

// With no `<` left, no name can end its element or start another.
std::string with_brackets_as(std::string_view spelling, std::string_view text) {
  std::string out;
  for (const char& c : text) out += c == '<' ? spelling : std::string_view(&c, 1);
  return out;
}

}  // namespace

void write_html(const Report& report, const View& view, std::ostream& out) {
  const std::string data = page_data(report, view);
  const bool is_packed = data.size() > kMostUnpacked;
  const std::string_view page = empty_page();
  const size_t place = page.find(kPlace);
  // The text report is for a preview that runs no scripts.
  out << page.substr(0, place) << "<noscript><pre>"
      << with_brackets_as("&lt;",
                          render_text(report, {.at = view.at, .oom = view.oom, .rank = view.rank}))
      << "</pre></noscript>\n"
      << fmt::format(R"(<script id="report" type="{}">{}</script>)",
                     is_packed ? "application/zlib" : "application/json",
                     is_packed ? base64(deflated(data)) : with_brackets_as("\\u003c", data))
      << page.substr(place + kPlace.size());
}

}  // namespace whyoom::report
