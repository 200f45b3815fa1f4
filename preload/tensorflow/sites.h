// Where TensorFlow's operators were made. A graph is built long before it runs, perhaps before
// there is a recording, and most of its nodes never hold memory. So stacks and names are kept
// here, and go into the journal only when an allocation needs them.
#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "journal/flat_map.h"
#include "preload/recorder.h"

namespace whyoom::tensorflow {

// Its ids are those of Sites. Zero is none.
struct Site {
  uint32_t stack = 0;
  uint32_t layer = 0;
  journal::Role role = journal::Role::kOther;
  journal::Phase phase = journal::Phase::kNone;
  bool has_user_line = false;
  bool layer_missed = false;

  bool makes_variable() const {
    return phase == journal::Phase::kNone &&
           (role == journal::Role::kParameter || role == journal::Role::kOptimizer);
  }
};

class Sites {
 public:
  // Both give zero when the table is full.
  uint32_t text(std::string_view text);
  uint32_t frame(uint32_t caller, std::string_view file, std::string_view function, int line);

  std::string_view text_of(uint32_t id);

  // Sets the stack, the layer and the role.
  journal::Tag tag_of(const Site& site, Recorder& recorder);

 private:
  struct Text {
    std::string text;
    journal::Id as_layer = 0;
  };
  struct Frame {
    journal::PythonFrame frame;  // with our ids
    journal::Id in_journal = 0;
  };

  uint32_t intern_text(std::string_view text);
  journal::Id stack_in(journal::Writer& journal, uint32_t id);

  std::mutex mutex_;  // taken before the journal's
  std::deque<Text> texts_{1};
  std::deque<Frame> frames_{1};
  journal::FlatMap<uint32_t> ids_;
  bool is_full_ = false;
};

}  // namespace whyoom::tensorflow
