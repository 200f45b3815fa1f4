#include "check/checks.h"

#include <fmt/format.h>

#include "check/observe.h"
#include "check/probes/plant.h"

namespace whyoom::check {
namespace {

using namespace std::chrono_literals;

bool has_line_in(const Json& stack, std::string_view file) {
  return std::any_of(stack.begin(), stack.end(), [&](const Json& frame) {
    return frame["line"].is_number() && frame["file"].get<std::string>().ends_with(file);
  });
}

}  // namespace

Row check_blocks(const Setup& setup, const std::string& name,
                 const std::vector<std::string>& command) {
  return as_row(name, [&] {
    const auto [job, oom] = observe(setup, command, 30s);
    const Json& ledger = oom["ledger"];
    require_equal("the failed request", oom["request"]["bytes"], job["request"]);
    require_equal("the capacity", ledger["capacity"], job["capacity"]);
    require_equal("the live bytes", ledger["outside_pool"], kKeptBytes[0] + kKeptBytes[1]);
    require(ledger["free"].is_number(), "the free bytes were not measured");
    require(has_line_in(oom["request"]["stack"], "plant.h"), "the stack lacks the caller's line");
    return fmt::format("blocks exact; {} MiB unexplained", mebibytes(ledger["unexplained"]));
  });
}

Row check_framework(Setup& setup, const Framework& framework, const std::string& python) {
  return as_row(fmt::format("{} in {}", framework.name, python), [&] {
    const Observed observed = observe(setup, {python, setup.probe(framework.job)}, 100s);
    const Json& job = observed.job;
    const Json& oom = observed.oom;
    for (const Json& runtime : job.value("runtimes", Json::array()))
      setup.runtimes.push_back(runtime);
    const Json& ledger = oom["ledger"];
    require(has_line_in(oom["request"]["stack"], framework.job), "the stack lacks the job's line");
    int64_t parameters = 0;
    int64_t arrays = 0;
    for (const Json& group : oom["allocations"]) {
      if (group["role"] == "parameter") parameters += group["bytes"].get<int64_t>();
      if (!group["shape"].empty()) arrays += group["bytes"].get<int64_t>();
    }
    const std::tuple<const char*, const char*, Json> figures[] = {
        {"allocated", "the tensor bytes", ledger["tensors"]},
        {"reserved", "the pool",
         ledger["tensors"].get<int64_t>() + ledger["pool_unused"].get<int64_t>()},
        {"arrays", "the bytes of arrays", arrays},
        {"parameters", "the parameter bytes", parameters},
        {"shape", "the failed shape", oom["request"]["shape"]},
        {"layer", "the failed layer", oom["request"]["layer"]},
        {"step", "the step", oom["step"]},
    };
    for (const auto& [key, what, ours] : figures) {
      if (job.contains(key)) require_equal(what, ours, job[key]);
    }
    const double coverage = std::min(oom["coverage"]["shape"], oom["coverage"]["layer"]);
    require(coverage >= 0.98, fmt::format("the coverage is {:.1f}%", coverage * 100));
    return fmt::format("{}: counters exact; {} MiB outside the pool, {} MiB unexplained",
                       job["version"].get<std::string>(), mebibytes(ledger["outside_pool"]),
                       mebibytes(ledger["unexplained"]));
  });
}

}  // namespace whyoom::check
