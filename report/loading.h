// Reads recordings into processes. Many are read in outline, and each in full only when shown.
#pragma once

#include <filesystem>

#include "report/model.h"

namespace whyoom::report {

// Of recordings and folders of them. Throws UserError.
std::vector<Process> load_all(const std::vector<std::string>& paths);

// The process with all its allocations and causes. Throws UserError.
std::shared_ptr<const Process> in_full(const Process& process);

}  // namespace whyoom::report
