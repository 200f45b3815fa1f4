// Turns an address in a binary into functions, files and lines.
#pragma once

#include <map>

#include "report/model.h"

namespace whyoom::report {

class Symbolizer {
 public:
  Symbolizer();
  ~Symbolizer();

  // One frame, or more where calls were inlined. A binary that is gone, or has been rebuilt since,
  // gives a frame with only its name.
  Stack frames_at(const std::string& binary, std::string_view build_id, uint64_t return_address);

 private:
  class Binary;
  std::map<std::string, std::unique_ptr<Binary>> binaries_;
};

// Demangled, and without its parameters.
std::string function_name(const char* symbol);

}  // namespace whyoom::report
