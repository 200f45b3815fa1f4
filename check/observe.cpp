#include "check/observe.h"

#include <fmt/format.h>

#include "check/probes/plant.h"

namespace whyoom::check {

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

int64_t mebibytes(const Json& bytes) { return bytes.get<int64_t>() / (1 << 20); }

bool lacks(const Json& moment, std::string_view words) {
  return moment["coverage"]["missing"].dump().find(words) != std::string::npos;
}

Finished run_job(const Setup& setup, const std::vector<std::string>& command,
                 std::optional<Way> way, std::vector<std::string> variables, Clock::duration limit,
                 std::filesystem::path* folder) {
  static int jobs = 0;
  const std::filesystem::path own = setup.scratch / std::to_string(++jobs);
  std::filesystem::create_directory(own);
  if (folder != nullptr) *folder = own;
  std::vector<std::string> words;
  if (way == Way::kPreloaded) words = {setup.root / "bin/whyoom", "run", "--"};
  if (way == Way::kInjected)
    variables.push_back("CUDA_INJECTION64_PATH=" + (setup.root / "lib/libwhyoom.so").string());
  variables.push_back("WHYOOM_DIR=" + own.string());
  words.insert(words.end(), command.begin(), command.end());
  Finished finished =
      run_child(words, variables, own, std::min(setup.deadline, Clock::now() + limit));
  require(!finished.timed_out, command[0] + " took too long");
  if (finished.code == kUnavailable) throw Skipped(last_line(finished.out));
  return finished;
}

Observed observe(const Setup& setup, const std::vector<std::string>& command, Clock::duration limit,
                 Way way, const std::vector<std::string>& variables) {
  const Finished bare = run_job(setup, command, std::nullopt, variables, limit);
  require(bare.code == kRanOutOfMemory && !bare.out.empty(),
          fmt::format("exit code {} even without whyoom: {}", bare.code,
                      last_line(bare.out + bare.errors)));

  std::filesystem::path folder;
  const Finished job = run_job(setup, command, way, variables, limit, &folder);
  require_equal("the exit code", job.code, bare.code);
  require(job.out == bare.out, "the job printed something else under whyoom");
  if (job.errors.find("suits this driver was found, so this job") != std::string::npos)
    throw Skipped("no usable CUPTI");
  const size_t heading = job.errors.find("\nFAILED");
  require(heading != std::string::npos, "no report was printed");
  require(heading == job.errors.rfind("\nFAILED"), "the report was printed twice");

  const Finished report =
      run_job(setup, {setup.root / "bin/whyoom", "report", folder, "--format", "json"},
              std::nullopt, {}, limit);
  require(report.code == 0, last_line(report.errors));
  const Json ooms = Json::parse(report.out).at("processes").at(0).at("ooms");
  require_equal("the number of OOMs", ooms.size(), 1);
  return {Json::parse(job.out), ooms[0]};
}

}  // namespace whyoom::check
