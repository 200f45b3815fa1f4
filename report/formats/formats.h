// The output formats. Each has a file in this folder and a row here.
#pragma once

#include <array>

#include "report/model.h"

namespace whyoom::report {

std::string render_text(const Report& report);
std::string render_json(const Report& report);

struct Format {
  std::string_view name;
  std::string (*render)(const Report&);
};

inline constexpr std::array kFormats = {
    Format{"text", render_text},
    Format{"json", render_json},
};

}  // namespace whyoom::report
