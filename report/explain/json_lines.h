// Turns the strings of a notebook or a JSON log into lines, and leaves other lines alone.
// A JSON parser would hold a whole string in memory, and refuse a file that was cut short.
#pragma once

#include "report/explain/filter.h"

namespace whyoom::report::explain {

class JsonLines : public Filter {
  size_t convert(std::string_view text, size_t stop, std::string& out) override;
  size_t convert_token(std::string_view text, std::string& out);

  bool at_line_start_ = true;
  bool in_json_ = false;
  bool in_string_ = false;
  bool in_source_ = false;  // a cell's code or prose, which may name errors that never happened
  bool source_is_list_ = false;
};

}  // namespace whyoom::report::explain
