#include "check/checks.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "check/probes/plant.h"

namespace whyoom::check {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::json;

struct Skipped : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

void require_equal(std::string_view what, const Json& ours, const Json& expected) {
  require(ours == expected, fmt::format("{} is {}, not {}", what, ours.dump(), expected.dump()));
}

std::string last_line(std::string text) {
  text.erase(text.find_last_not_of('\n') + 1);
  return text.substr(text.rfind('\n') + 1, 200);
}

struct Observed {
  Json job;  // what it printed
  Json oom;  // what we recorded
};

Observed observe(const Setup& setup, const std::vector<std::string>& command,
                 Clock::duration limit) {
  static int checks = 0;
  const std::filesystem::path folder = setup.scratch / std::to_string(++checks);
  std::filesystem::create_directory(folder);
  const auto run = [&](const std::vector<std::string>& words,
                       const std::vector<std::string>& variables) {
    Finished finished =
        run_child(words, variables, folder, std::min(setup.deadline, Clock::now() + limit));
    require(!finished.timed_out, words[0] + " took too long");
    return finished;
  };

  const Finished bare = run(command, {});
  if (bare.code == kUnavailable) throw Skipped(last_line(bare.out));
  require(bare.code == kRanOutOfMemory && !bare.out.empty(),
          fmt::format("exit code {} even without whyoom: {}", bare.code, last_line(bare.errors)));

  const std::string program = setup.root / "bin/whyoom";
  std::vector<std::string> watched{program, "run", "--"};
  watched.insert(watched.end(), command.begin(), command.end());
  const Finished job = run(watched, {"WHYOOM_DIR=" + folder.string()});
  require_equal("the exit code", job.code, bare.code);
  require(job.out == bare.out, "the job printed something else under whyoom");
  const size_t heading = job.errors.find("\nFAILED");
  require(heading != std::string::npos, "no report was printed");
  require(heading == job.errors.rfind("\nFAILED"), "the report was printed twice");

  const Finished report = run({program, "report", folder, "--format", "json"}, {});
  require(report.code == 0, last_line(report.errors));
  const Json ooms = Json::parse(report.out).at("processes").at(0).at("ooms");
  require_equal("the number of OOMs", ooms.size(), 1);
  return {Json::parse(job.out), ooms[0]};
}

template <typename Check>
Row as_row(std::string name, Check check) {
  try {
    std::string detail = check();
    return {std::move(name), Result::kPass, std::move(detail)};
  } catch (const Skipped& why) {
    return {std::move(name), Result::kSkip, why.what()};
  } catch (const std::exception& why) {
    return {std::move(name), Result::kFail, why.what()};
  }
}

bool has_line_in(const Json& stack, std::string_view file) {
  return std::any_of(stack.begin(), stack.end(), [&](const Json& frame) {
    return frame["line"].is_number() && frame["file"].get<std::string>().ends_with(file);
  });
}

int64_t mebibytes(const Json& bytes) { return bytes.get<int64_t>() / (1 << 20); }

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
