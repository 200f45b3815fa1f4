#pragma once

#include <string_view>

namespace whyoom::report {

// page.html with its style and scripts inside it. cmake/EmbedPage.cmake makes it.
std::string_view empty_page();

}  // namespace whyoom::report
