#include "report/launch/gpus.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

#include "report/base/error.h"
#include "report/base/sizes.h"
#include "report/launch/gpu_table.h"

namespace whyoom::report {
namespace {

std::string plain(std::string_view name) {
  std::string letters;
  for (const unsigned char c : name) {
    if (std::isalnum(c) != 0) letters += static_cast<char>(std::tolower(c));
  }
  for (const std::string_view brand : {"nvidia", "geforce", "tesla", "rtx"}) {
    if (letters.starts_with(brand)) letters.erase(0, brand.size());
  }
  return letters;
}

}  // namespace

const std::vector<Gpu>& known_gpus() {
  static const std::vector<Gpu> gpus = [] {
    std::vector<Gpu> rows;
    std::istringstream lines(gpu_table());
    for (std::string line; std::getline(lines, line);) {
      Gpu gpu{};
      if (line.starts_with('#') || !(std::istringstream(line) >> gpu.name >> gpu.bytes >>
                                     gpu.capability >> gpu.multiprocessors >> gpu.context))
        continue;
      gpu.bytes *= kMiB;
      gpu.context *= kMiB;
      rows.push_back(gpu);
    }
    return rows;
  }();
  return gpus;
}

Gpu gpu_like(const std::string& name, int64_t bytes) {
  Gpu found{"", bytes};
  for (const Gpu& gpu : known_gpus()) {
    const std::string family =
        gpu.name.ends_with("GB") ? gpu.name.substr(0, gpu.name.rfind('-')) : gpu.name;
    if (plain(name).starts_with(plain(family)) && std::abs(gpu.bytes - bytes) < bytes / 10)
      found = gpu;
  }
  found.bytes = bytes;
  return found;
}

Gpu find_gpu(const std::string& text, std::string_view option) {
  std::vector<std::string> names;
  std::vector<std::string> variants;
  const Gpu* variant = nullptr;
  for (const Gpu& gpu : known_gpus()) {
    if (plain(gpu.name) == plain(text)) return gpu;
    names.push_back(gpu.name);
    if (gpu.name.ends_with("GB") && plain(gpu.name.substr(0, gpu.name.rfind('-'))) == plain(text)) {
      variant = &gpu;
      variants.push_back(gpu.name);
    }
  }
  if (variant != nullptr && variants.size() == 1) return *variant;
  if (!variants.empty())
    throw UserError(
        fmt::format("{} {} may be {}; say which", option, text, fmt::join(variants, " or ")));
  if (std::isalpha(static_cast<unsigned char>(text[0])) == 0) {
    const auto bytes = static_cast<int64_t>(parse_size(text));
    if (bytes >= kMiB) return {"", bytes};
    throw UserError(
        fmt::format("a card of {} bytes is below 1 MiB; give a unit, as in 6GiB", bytes));
  }
  throw UserError(fmt::format("{} '{}' is not a size, as 24GiB is, nor one of these GPUs: {}",
                              option, text, fmt::join(names, ", ")));
}

}  // namespace whyoom::report
