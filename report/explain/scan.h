#pragma once

#include "report/explain/findings.h"

namespace whyoom::report::explain {

struct Scan {
  Findings findings;
  std::string damage;  // why the text ended early, if it did
  bool looks_binary = false;
  bool is_empty = false;
};

// Reads a log once, in constant memory. Throws UserError.
Scan scan_log(const std::string& path);

}  // namespace whyoom::report::explain
