// Keeps the secrets on a command line out of the recording.
#pragma once

#include <string>
#include <string_view>

namespace whyoom {

// `command` has a zero byte after each argument. An argument may itself be a script or JSON.
std::string with_secrets_masked(std::string_view command);

}  // namespace whyoom
