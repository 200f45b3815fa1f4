// Takes launchers' labels, time stamps and quote marks off the start of each line, and notes which
// process wrote it.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "report/explain/filter.h"

namespace whyoom::report::explain {

struct Writer {
  std::optional<uint32_t> id;  // none: the line has no label
  std::optional<int> rank;

  bool operator==(const Writer&) const = default;
};

class Prefixes : public Filter {
 public:
  // Who wrote the output at this offset, if that has changed since the last call. Offsets ascend.
  std::optional<Writer> change_up_to(uint64_t offset);

 private:
  size_t convert(std::string_view text, size_t stop, std::string& out) override;

  bool at_line_start_ = true;
  uint64_t written_ = 0;
  Writer latest_;
  std::deque<std::pair<uint64_t, Writer>> changes_;
};

}  // namespace whyoom::report::explain
