// The output formats. Each has a file in this folder and a row here.
#pragma once

#include <array>
#include <ostream>

#include "report/model.h"

namespace whyoom::report {

std::string render_text(const Report& report);
inline void write_text(const Report& report, std::ostream& out) { out << render_text(report); }
void write_json(const Report& report, std::ostream& out);

struct Format {
  std::string_view name;
  void (*write)(const Report&, std::ostream&);
};

inline constexpr std::array kFormats = {
    Format{"text", write_text},
    Format{"json", write_json},
};

}  // namespace whyoom::report
