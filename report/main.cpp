#include <CLI/CLI.hpp>

#include "report/commands/commands.h"
#include "report/formats/formats.h"
#include "report/log.h"

namespace whyoom::report {
namespace {

constexpr int kUsageError = 2;
constexpr int kMostSimulatedDevices = 16;

CLI::App* add_run(CLI::App& app, RunOptions& options) {
  CLI::App* run = app.add_subcommand("run", "Run a job under whyoom, and exit as the job does");
  CLI::Option* simulate = run->add_option("--simulate", options.simulate,
                                          "Use a simulated GPU of this size, as in 6GiB")
                              ->type_name("SIZE");
  run->add_option("--devices", options.devices, "How many GPUs to simulate")
      ->check(CLI::Range(1, kMostSimulatedDevices))
      ->needs(simulate);

  run->footer("The job follows the options, after --. Example: whyoom run -- python train.py");
  return run;
}

CLI::App* add_report(CLI::App& app, ReportOptions& options) {
  std::vector<std::string> formats;
  formats.reserve(kFormats.size());
  for (const Format& format : kFormats) formats.emplace_back(format.name);
  CLI::App* report = app.add_subcommand("report", "Read recordings; this needs no GPU");
  report->add_option("paths", options.paths, "Recordings, or folders of them")->required();
  report->add_option("--format", options.format, "The default is text")
      ->check(CLI::IsMember(formats));
  report->add_option("-o,--output", options.output, "Write to this file")->type_name("FILE");
  report->footer("Example: whyoom report . --format json -o oom.json");
  return report;
}

CLI::App* add_explain(CLI::App& app, ExplainOptions& options) {
  CLI::App* explain = app.add_subcommand("explain", "Say what a job's log alone can tell");
  explain->add_option("log", options.path, "A log or a notebook; - is standard input")->required();
  explain->add_option("--format", options.format, "The default is text")
      ->check(CLI::IsMember({"text", "json"}));
  explain->footer("Example: whyoom explain slurm-4711.out");
  return explain;
}

// Takes the job off the end of `whyoom run`'s arguments, and returns how many are left. CLI11 must
// not see the job's: it would read one such as [1,2] as two.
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

int dispatch(int argc, char** argv) {
  CLI::App app("Says what filled the GPU when a job ran out of memory.", "whyoom");
  app.set_version_flag("--version", "whyoom " WHYOOM_VERSION);
  app.require_subcommand(0, 1);
  RunOptions run_options;
  ReportOptions report_options;
  ExplainOptions explain_options;
  std::string watched;
  const CLI::App* run = add_run(app, run_options);
  const CLI::App* report = add_report(app, report_options);
  const CLI::App* explain = add_explain(app, explain_options);
  const CLI::App* doctor =
      app.add_subcommand("doctor", "Say what would be recorded on this machine");
  const CLI::App* library =
      app.add_subcommand("library", "Print the path of the library, for LD_PRELOAD");
  CLI::App* watch = app.add_subcommand("watch")->group("");  // for the library alone
  watch->add_option("recording", watched)->required();
  try {
    app.parse(split_off_job(argc, argv, run_options.command), argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    log_error(std::string(error.what()) + " (see whyoom --help)");
    return kUsageError;
  }
  if (*run) return run_command(run_options);
  if (*report) return report_command(report_options);
  if (*explain) return explain_command(explain_options);
  if (*doctor) return doctor_command();
  if (*library) return library_command();
  if (*watch) return watch_command(watched);
  log_error("give a command: run, report, explain, doctor or library (see whyoom --help)");
  return kUsageError;
}

}  // namespace
}  // namespace whyoom::report

int main(int argc, char** argv) {
  try {
    return whyoom::report::dispatch(argc, argv);
  } catch (const std::exception& error) {
    whyoom::report::log_error(error.what());
    return whyoom::report::kUsageError;
  }
}
