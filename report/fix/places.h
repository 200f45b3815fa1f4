// Asks the job's own Python where each remedy would go.
#pragma once

#include "report/fix/offer.h"

namespace whyoom::report::fix {

// Into `site-packages` there, so that its frames are not taken for the user's.
void write_package(const std::filesystem::path& folder);

// None if the job ran no Python. whyoom_fix/job.py reads the question.
std::vector<Offer> offers_for(const Json& question, bool is_verbose);

}  // namespace whyoom::report::fix
