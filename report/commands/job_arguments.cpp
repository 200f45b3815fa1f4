#include "report/commands/arguments.h"
#include "report/commands/run.h"

namespace whyoom::report {
namespace {

constexpr int kMostSimulatedDevices = 16;

Command add_run(CLI::App& app, const std::vector<std::string>& job) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App* run = app.add_subcommand("run", "Run a job under whyoom, and exit as the job does");
  CLI::Option* simulate = run->add_option("--simulate", options->simulate,
                                          "Use a simulated GPU of this size, as in 6GiB")
                              ->type_name("SIZE");
  run->add_option("--devices", options->devices, "How many GPUs to simulate")
      ->check(CLI::Range(1, kMostSimulatedDevices))
      ->needs(simulate);
  run->footer("The job follows the options, after --. Example: whyoom run -- python train.py");
  return {run, [options, &job] {
            options->command = job;
            return run_command(*options);
          }};
}

}  // namespace

void add_job_commands(CLI::App& app, const std::vector<std::string>& job, Commands& commands) {
  commands.push_back(add_run(app, job));
}

int split_off_job(int argc, char** argv, std::vector<std::string>& job) {
  if (argc < 2 || std::string_view(argv[1]) != "run") return argc;
  for (int at = 2; at < argc; ++at) {
    const std::string_view word = argv[at];
    if (word == "--" || !word.starts_with('-')) {
      job.assign(argv + at + (word == "--" ? 1 : 0), argv + argc);
      return at;
    }
    // Each of its options takes a value.
    if (word.find('=') == std::string_view::npos) ++at;
  }
  return argc;
}

}  // namespace whyoom::report
