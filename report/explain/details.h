#pragma once

#include "report/explain/findings.h"
#include "report/explain/match.h"

namespace whyoom::report::explain {

// Adds a message's figures and names to an event. What the event has already stays.
void add_details(const Match& match, Event& event);

// Works out what follows from the details, once there are no more to come.
void complete(Event& event);

}  // namespace whyoom::report::explain
