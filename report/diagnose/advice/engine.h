// Why a serving engine failed, and the flag that changes it.
#pragma once

#include "report/diagnose/advice/remedy.h"

namespace whyoom::report {

std::string engine_finding(const Facts& facts, const Claim& claim);
std::span<const Remedy> engine_remedies();

}  // namespace whyoom::report
