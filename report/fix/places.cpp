#include "report/fix/places.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <fstream>

#include "report/fix/package.h"
#include "report/launch/job.h"

namespace whyoom::report::fix {

namespace fs = std::filesystem;

void write_package(const fs::path& folder) {
  for (const auto& [path, text] : package_files()) {
    const fs::path file = folder / "site-packages" / path;
    fs::create_directories(file.parent_path());
    std::ofstream(file) << text;
  }
}

std::vector<Offer> offers_for(const Json& question, bool is_verbose) {
  std::string python;
  for (const Json& note : question.at("notes")) {
    if (note.at("kind") == "python" && note.at("run") == 0)
      python = note.value("executable", python);
  }
  if (access(python.c_str(), X_OK) != 0) return {};
  const Throwaway own;
  const fs::path& folder = own.path();
  write_package(folder);
  std::ofstream(folder / "question")
      << question.dump(-1, ' ', true, Json::error_handler_t::replace);
  // The working directory leaves the path, as a file there may have a standard module's name.
  const Words command{python,
                      "-c",
                      "import sys; sys.path[0] = sys.argv.pop(1); import whyoom_fix.__main__",
                      folder / "site-packages",
                      folder / "question",
                      folder / "answer"};
  const Sandbox sandbox({}, {{folder, folder}}, {});
  const auto prepare = [&] {
    if (!is_verbose) dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
  };
  waitpid(start_job(command, &sandbox, prepare), nullptr, 0);
  std::vector<Offer> offers;
  const Json answer = Json::parse(std::ifstream(folder / "answer"), nullptr, false);
  for (const Json& one : answer.is_array() ? answer : Json::array()) {
    if (std::optional<Offer> offer = offer_from(one)) offers.push_back(std::move(*offer));
  }
  return offers;
}

}  // namespace whyoom::report::fix
