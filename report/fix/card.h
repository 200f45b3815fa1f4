// The card that is meant when the user names none.
#pragma once

#include "report/launch/gpus.h"

namespace whyoom::report::fix {

struct Card {
  Gpu gpu;
  std::string source;  // in a sentence
};

// That of the last failure in the working directory, or else this machine's. Throws UserError.
Card default_card();

}  // namespace whyoom::report::fix
