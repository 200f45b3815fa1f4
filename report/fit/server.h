// A serving engine gives its cache whatever the card leaves, so one run says what it needs.
#pragma once

#include "report/fit/answer.h"
#include "report/model/engine.h"

namespace whyoom::report::fit {

// The engine's account in a run that got as far as its cache.
EngineAccount account_in(const Trial& trial);

// `trial` was on the target, or else on an unlimited card and cut short. Throws UserError.
Answer servers_answer(Runner& runner, const std::vector<std::string>& command, Trial trial,
                      const std::optional<Gpu>& gpu);

}  // namespace whyoom::report::fit
