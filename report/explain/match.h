#pragma once

#include "report/explain/messages.h"
#include "report/explain/pattern.h"

namespace whyoom::report::explain {

// A known message at one place in a log. The views end with the call that it is passed to.
struct Match {
  const Message& message;
  const Captures& captures;
  uint64_t offset;  // in the cleaned text
  std::string_view before;
  std::string_view text;
  std::string_view after;
};

}  // namespace whyoom::report::explain
