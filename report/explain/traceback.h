// The Python traceback that one process is printing, or has just printed.
#pragma once

#include <deque>

#include "report/explain/findings.h"
#include "report/explain/match.h"

namespace whyoom::report::explain {

class Traceback {
 public:
  void begin(const Match& match);
  void add_frame(const Match& match);
  void add_to_frame(const Match& match);
  // Returns the exception's name and the start of its text, if it is the first to end frames.
  std::string end_with_exception(const Match& match);

  // Gives the event this stack, if the event is the exception that ends it.
  void explain(Event& event);

 private:
  std::deque<StackFrame> frames_;  // outermost first
  std::shared_ptr<const Stack> finished_;
  std::string op_;    // that the innermost frame called
  std::string node_;  // whose definition this is
  bool has_begun_ = false;
  bool has_exception_ = false;
  uint64_t reach_ = 0;  // an event after this offset is not this traceback's
};

}  // namespace whyoom::report::explain
