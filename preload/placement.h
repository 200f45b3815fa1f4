// Where the recording goes, and what it is called.
#pragma once

#include "journal/writer.h"

namespace whyoom {

// Says why if it is not where the user asked. False if there is no place at all.
bool create_recording(journal::Writer& writer);

// The first copy of a recording that lives on the node's own disk. The watcher makes the others.
void copy_to_destination(journal::Writer& writer);

}  // namespace whyoom
