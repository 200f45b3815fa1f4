// Under `whyoom fix`, starts its Python package before the job's first line.
#include <cstdlib>
#include <string_view>
#include <utility>

#include "sim/interpreter/python.h"

namespace whyoom::sim {
namespace {

// The package lies beside the file that it writes.
constexpr const char* kStart = R"(
def _():
    import os, sys
    sys.path.insert(0, os.path.dirname(os.environ["WHYOOM_SIM_SURVEY"]) + "/site-packages")
    try:
        __import__("whyoom_fix.watch").watch.begin()
    finally:
        del sys.path[0]
_()
del _
)";

int on_event(const char* event, void* /*arguments*/, void* /*unused*/) {
  static bool has_begun = false;
  if (!has_begun && std::string_view(event).starts_with("cpython.run_") &&
      !std::exchange(has_begun, true))
    SIM_PYTHON(int, PyRun_SimpleStringFlags, kStart, nullptr);
  return 0;
}

// Unlike PYTHONPATH, a hook is not lost when a script sets that variable.
[[gnu::constructor]] void await_the_job() {
  if (std::getenv("WHYOOM_SIM_SURVEY") != nullptr &&
      dlsym(RTLD_DEFAULT, "PySys_AddAuditHook") != nullptr)
    SIM_PYTHON(int, PySys_AddAuditHook, on_event, nullptr);
}

}  // namespace
}  // namespace whyoom::sim
