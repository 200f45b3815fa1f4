// What the user is told about a recording, and when. The watcher and `whyoom run` may both get
// here; a lock and a mark in the recording see to it that everything is said once.
#pragma once

#include "report/recording.h"

namespace whyoom::report {

// For a job that is still running, but has done nothing since its last failure.
void report_provisionally(Recording& recording);

// For a job that has ended, or is waiting in its exit handler.
void conclude(Recording& recording);

// A run that succeeded leaves nothing, unless the user asked for it or was pointed to it.
void remove_if_unwanted(const Recording& recording);

}  // namespace whyoom::report
