// The commands that have no options.
#pragma once

#include <string>

namespace whyoom::report {

int doctor_command();

int library_command();

// What the library starts beside a job. It prints the report when one is due.
int watch_command(const std::string& recording);

}  // namespace whyoom::report
