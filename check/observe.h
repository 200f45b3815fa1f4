// Runs a job without and with the library, and reads our report on it.
#pragma once

#include <nlohmann/json.hpp>

#include "check/checks.h"

namespace whyoom::check {

using Json = nlohmann::json;

struct Skipped : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void require(bool holds, const std::string& otherwise);
void require_equal(std::string_view what, const Json& ours, const Json& expected);
std::string last_line(std::string text);
int64_t mebibytes(const Json& bytes);
bool lacks(const Json& moment, std::string_view words);  // by what its coverage says

// How the library gets into the job.
enum class Way : uint8_t { kPreloaded, kInjected };

// In a folder of its own. Without a way, the job runs bare.
Finished run_job(const Setup& setup, const std::vector<std::string>& command,
                 std::optional<Way> way, std::vector<std::string> variables, Clock::duration limit,
                 std::filesystem::path* folder = nullptr);

struct Observed {
  Json job;  // what it printed
  Json oom;  // what we recorded
};
Observed observe(const Setup& setup, const std::vector<std::string>& command, Clock::duration limit,
                 Way way = Way::kPreloaded, const std::vector<std::string>& variables = {});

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

}  // namespace whyoom::check
