// What `whyoom fix` says, whatever the format. docs/fix.md gives each field's meaning.
#pragma once

#include "report/fix/offer.h"
#include "report/launch/gpus.h"

namespace whyoom::report::fix {

struct Change {
  std::string id;
  std::string text;
  int64_t saves = 0;
  bool changes_results = true;
  std::string results;  // in words
};

struct Answer {
  Gpu gpu;
  std::string gpu_source;  // empty if the user named it
  bool fits = false;
  bool keeps_margin = false;
  int runs = 0;
  int64_t before = 0;
  bool is_before_least = false;  // the job would have gone on to need more
  int64_t after = 0;
  std::vector<Change> changes;  // if it does not fit, those with which it came nearest
  Variant variant;

  Words rejected;  // each with the reason
  Words untried;
  Words doubts;
  std::string not_run;
  std::string growth;      // that no change stopped
  std::string would_do;    // a card, or how many
  std::string patch_path;  // where it was written
  journal::Engine engine{};
};

std::string answer_text(const Answer& answer);
std::string answer_json(const Answer& answer);

}  // namespace whyoom::report::fix
