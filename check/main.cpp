// Checks whyoom against the GPU of this machine, and prints a table for a bug report.
#include <fmt/format.h>
#include <gnu/libc-version.h>
#include <sys/utsname.h>

#include <CLI/CLI.hpp>
#include <sstream>

#include "check/checks.h"
#include "cupti/places.h"

namespace whyoom::check {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

constexpr auto kTimeLimit = 7min;
constexpr std::string_view kResults[] = {"pass", "FAIL", "skip"};  // in the order of Result

// The runs without whyoom have to be without it, even if we were started under it.
void drop_our_library() {
  const char* preloaded = std::getenv("LD_PRELOAD");
  std::string list = preloaded != nullptr ? preloaded : "";
  std::replace(list.begin(), list.end(), ':', ' ');
  std::istringstream libraries(list);
  std::string others;
  for (std::string library; libraries >> library;) {
    if (!library.ends_with("libwhyoom.so")) others += library + " ";
  }
  setenv("LD_PRELOAD", others.c_str(), 1);
}

fs::path make_scratch(const std::string& parent) {
  const fs::path base = parent.empty() ? fs::temp_directory_path() : fs::absolute(parent);
  fs::create_directories(base);
  std::string path = base / "whyoom-check-XXXXXX";
  if (mkdtemp(path.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), path);
  return path;
}

// A machine with no toolkit has CUPTI only beside the runtime of a framework.
void offer_cupti(const Setup& setup) {
  const char* before = std::getenv("LD_LIBRARY_PATH");
  std::string folders = before != nullptr ? before : "";
  for (const std::string& runtime : setup.runtimes) {
    for (const std::string& folder : cupti::folders_near(runtime))
      folders += (folders.empty() ? "" : ":") + folder;
  }
  setenv("LD_LIBRARY_PATH", folders.c_str(), 1);
}

class Table {
 public:
  void add(Row row) {
    std::replace(row.detail.begin(), row.detail.end(), '|', '/');
    fmt::print("| {:<38} | {:<6} | {} |\n", row.name, kResults[static_cast<int>(row.result)],
               row.detail);
    std::fflush(stdout);
    ++counts_[static_cast<int>(row.result)];
  }

  int finish() const {
    const auto [passed, failed, skipped] = counts_;
    fmt::print("\n{} checks pass, {} fail, {} were skipped.\n", passed, failed, skipped);
    return failed == 0 && passed > 0 ? 0 : 1;
  }

 private:
  std::array<int, 3> counts_{};
};

int check_all(Setup& setup, const std::vector<std::string>& pythons) {
  const auto ask = [&](const std::vector<std::string>& command) {
    return run_child(command, {}, setup.scratch, std::min(setup.deadline, Clock::now() + 60s));
  };
  const std::string route_probe = setup.probe("route-probe");
  const Finished gpu = ask({route_probe, "describe"});
  if (gpu.code != 0 || gpu.timed_out) {
    fmt::print(stderr, "gpu-check: there is no GPU to check: {}{}", gpu.out,
               gpu.timed_out ? "the driver did not answer\n" : gpu.errors);
    return 2;
  }
  utsname system{};
  uname(&system);
  fmt::print("whyoom {} on {}; Linux {}, glibc {}\n\n", WHYOOM_VERSION, gpu.out, system.release,
             gnu_get_libc_version());
  fmt::print("| {:<38} | result | detail |\n|{:-<40}|--------|--------|\n", "check", "");

  Table table;
  // Frameworks first: a machine with no toolkit has a CUDA runtime only inside their wheels.
  for (const std::string& python : pythons) {
    bool has_any = false;
    int code = 0;
    for (const Framework& framework : kFrameworks) {
      constexpr auto kIsInstalled =
          "import importlib.util as u, sys; sys.exit(not u.find_spec(sys.argv[1]))";
      code = ask({python, "-c", kIsInstalled, std::string(framework.module)}).code;
      if (code == 0) table.add(check_framework(setup, framework, python));
      if (code == 0 && framework.module == "torch") {
        table.add(check_profiler(setup, python));
        table.add(check_fit(setup, python));
      }
      has_any |= code == 0;
    }
    if (!has_any)
      table.add({"frameworks in " + python, Result::kSkip,
                 code == 127 ? "there is no such program" : "none is installed"});
  }
  std::istringstream routes(ask({route_probe, "list"}).out);
  for (std::string route; std::getline(routes, route);) {
    std::vector<std::string> command{route_probe, route};
    command.insert(command.end(), setup.runtimes.begin(), setup.runtimes.end());
    table.add(check_blocks(setup, route, command));
  }
  const std::string static_probe = setup.probe("static-probe");
  table.add(fs::exists(static_probe)
                ? check_blocks(setup, "static runtime", {static_probe})
                : Row{"static runtime", Result::kSkip, "its probe was not built"});
  const auto for_each_listed = [&](const char* probe, auto check) {
    std::istringstream names(ask({setup.probe(probe), "list"}).out);
    for (std::string name; std::getline(names, name);) table.add(check(setup, name));
  };
  for_each_listed("kind-probe", check_kind);
  table.add(check_ledger(setup));
  offer_cupti(setup);
  if (has_cupti(setup)) {
    for (const bool is_alone : {false, true}) table.add(check_cupti(setup, is_alone));
    table.add(check_library(setup));
  } else {
    table.add({"CUPTI", Result::kSkip, "no usable copy was found"});
  }
  for_each_listed("fact-probe", check_fact);
  return table.finish();
}

int run(int argc, char** argv) {
  CLI::App app("Checks whyoom against this machine's GPU.", "scripts/gpu-check");
  std::vector<std::string> pythons{"python3"};
  std::string keep;
  app.add_option("--python", pythons, "An interpreter whose frameworks to check; may be repeated");
  app.add_option("--keep", keep, "Keep the recordings and the jobs' output in this folder");
  app.footer(
      "As the first argument: --simulate SIZE checks against the simulator, and\n"
      "--bundle FILE packs the binaries for a machine that cannot build them.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  drop_our_library();
  Setup setup{fs::read_symlink("/proc/self/exe").parent_path().parent_path(),
              make_scratch(keep),
              Clock::now() + kTimeLimit,
              {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0",
               "/usr/local/cuda/lib64/libcudart.so"}};
  const int status = check_all(setup, pythons);
  if (keep.empty()) fs::remove_all(setup.scratch);
  return status;
}

}  // namespace
}  // namespace whyoom::check

int main(int argc, char** argv) {
  try {
    return whyoom::check::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu-check: %s\n", error.what());
    return 2;
  }
}
