// A log's bytes as UTF-8, whether it is plain, gzipped or UTF-16.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace whyoom::report::explain {

// Hands `take` the text piece by piece; `-` is standard input. Returns why the text ended early,
// or nothing if it did not. Throws UserError.
std::string read_log(const std::string& path, const std::function<void(std::string_view)>& take);

}  // namespace whyoom::report::explain
