// Lays text out for a terminal or a log.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace whyoom::report {

constexpr size_t kColumns = 100;

// Spells out control characters and broken UTF-8, so that a name cannot drive the terminal.
std::string printable(std::string_view text);

// In characters.
size_t width_of(std::string_view text);

// Cuts the middle out of what is too long: both ends of a name tell the most.
std::string shortened(std::string_view text, size_t width);

// One word for a shell.
std::string shell_quoted(std::string_view text);

// `label` in the margin, then the parts, with a line broken only between two of them.
std::string paragraph(std::string_view label, std::span<const std::string> parts,
                      std::string_view separator);
std::string paragraph(std::string_view label, std::string_view sentence);

// Aligned columns, of which the first two are flush right. The widest give way until all fit.
std::string table(std::vector<std::vector<std::string>> rows);

}  // namespace whyoom::report
