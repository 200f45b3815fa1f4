#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include "report/base/log.h"
#include "report/commands/arguments.h"
#include "report/commands/commands.h"
#include "report/launch/watch.h"

namespace whyoom::report {
namespace {

constexpr int kUsageError = 2;

// Takes no memory. A library's destructor may ask for more while the first failure unwinds.
[[noreturn]] void end_for_lack_of_memory() {
  std::fputs(
      "whyoom: error: this machine's own memory ran out. Raise the limit (ulimit -v, or the job's "
      "--mem), or read fewer files at once\n",
      stderr);
  _exit(kUsageError);
}

void on_terminate() {
  try {
    if (const std::exception_ptr error = std::current_exception()) std::rethrow_exception(error);
  } catch (const std::bad_alloc&) {
    end_for_lack_of_memory();
  } catch (const std::exception& error) {
    log_error(error.what());
  }
  std::abort();
}

int dispatch(int argc, char** argv) {
  CLI::App app("Says what filled the GPU when a job ran out of memory.", "whyoom");
  app.set_version_flag("--version", "whyoom " WHYOOM_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      "Examples:\n"
      "  whyoom run -- python train.py\n"
      "  whyoom fix -o fix.patch -- python train.py\n"
      "  whyoom report . --format html -o oom.html\n"
      "  whyoom explain slurm-4711.out\n"
      "Each command has a --help of its own.");
  Commands commands;
  std::vector<std::string> job;
  add_job_commands(app, job, commands);
  add_reading_commands(app, commands);
  commands.push_back(
      {app.add_subcommand("doctor", "Say what would be recorded on this machine"), doctor_command});
  commands.push_back(
      {app.add_subcommand("library", "Print the path of the library, for LD_PRELOAD"),
       library_command});
  std::vector<std::string> names;
  for (const Command& command : commands) names.push_back(command.parser->get_name());

  std::string watched;
  CLI::App* watch = app.add_subcommand("watch")->group("");  // for the library alone
  watch->add_option("mirror", watched);
  commands.push_back({watch, [&] { return watch_command(watched); }});
  try {
    app.parse(split_off_job(argc, argv, job), argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    log_error(std::string(error.what()) + " (see whyoom --help)");
    return kUsageError;
  }
  for (const Command& command : commands) {
    if (*command.parser) return command.run();
  }
  log_error(fmt::format("give a command: {} (see whyoom --help)", fmt::join(names, ", ")));
  return kUsageError;
}

}  // namespace
}  // namespace whyoom::report

int main(int argc, char** argv) {
  std::set_terminate(whyoom::report::on_terminate);
  try {
    return whyoom::report::dispatch(argc, argv);
  } catch (const std::bad_alloc&) {
    whyoom::report::end_for_lack_of_memory();
  } catch (const std::exception& error) {
    whyoom::report::log_error(error.what());
    return whyoom::report::kUsageError;
  }
}
