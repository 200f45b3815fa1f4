#include <fmt/format.h>

#include "check/observe.h"

namespace whyoom::check {

Row check_fit(const Setup& setup, const std::string& python) {
  using namespace std::chrono_literals;
  return as_row("whyoom fit in " + python, [&] {
    const std::string whyoom = setup.root / "bin/whyoom";
    const auto output_of = [&](const std::vector<std::string>& command) {
      const Finished finished = run_job(setup, command, std::nullopt, {}, 150s);
      require(finished.code == 0, last_line(finished.errors));
      return Json::parse(finished.out);
    };
    const std::string job = setup.probe("fit_job.py");
    std::filesystem::path folder;
    const Finished real =
        run_job(setup, {python, job}, Way::kPreloaded, {"WHYOOM_KEEP=1"}, 100s, &folder);
    require(real.code == 0, last_line(real.errors));
    const Json counters = Json::parse(real.out);
    const Json ledger = output_of({whyoom, "report", folder, "--format", "json"})
                            .at("/processes/0/peaks/0/ledger"_json_pointer);
    // The job is our own, and this machine's kernel may refuse a sandbox.
    const Json fit = output_of({whyoom, "fit", "--format", "json", "--allow-writes",
                                "--allow-network", "--", python, job});

    const bool has_context = ledger["context"].is_number();
    const int64_t beside_pool = (has_context ? ledger["context"].get<int64_t>() : 0) +
                                ledger["outside_pool"].get<int64_t>();
    const int64_t taken = counters["reserved"].get<int64_t>() + beside_pool;
    std::string detail = fmt::format(
        "peak {} MiB here, {} simulated; pool {} MiB, needs {}; context {}; recommended {} MiB",
        mebibytes(counters["allocated"]), mebibytes(fit["peak"]["ledger"]["tensors"]),
        mebibytes(counters["reserved"]), mebibytes(fit["needs"]),
        has_context ? fmt::format("{} MiB", mebibytes(beside_pool)) : "not measured",
        mebibytes(fit["recommended"]));
    require(taken <= fit["recommended"].get<int64_t>(), "it took more than recommended: " + detail);
    return detail;
  });
}

}  // namespace whyoom::check
