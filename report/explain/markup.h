// Removes what terminals and web pages add to text: colours, controls, tags and entities.
#pragma once

#include <cstdint>

#include "report/explain/filter.h"

namespace whyoom::report::explain {

class Markup : public Filter {
 public:
  bool saw_nothing() const { return bytes_ == 0; }
  // Compressed or random bytes are about one tenth controls that no log holds.
  bool looks_binary() const { return stray_controls_ * 25 > bytes_; }

 private:
  size_t convert(std::string_view text, size_t stop, std::string& out) override;
  size_t convert_token(std::string_view text, std::string& out);

  uint64_t bytes_ = 0;
  uint64_t stray_controls_ = 0;
};

}  // namespace whyoom::report::explain
