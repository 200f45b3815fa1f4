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
  run->add_option("command", options.command, "The job, after --")->required();
  run->positionals_at_end();
  run->footer("Example: whyoom run -- python train.py");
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

int dispatch(int argc, char** argv) {
  CLI::App app("Says what filled the GPU when a job ran out of memory.", "whyoom");
  app.set_version_flag("--version", "whyoom " WHYOOM_VERSION);
  app.require_subcommand(0, 1);
  RunOptions run_options;
  ReportOptions report_options;
  std::string watched;
  const CLI::App* run = add_run(app, run_options);
  const CLI::App* report = add_report(app, report_options);
  CLI::App* watch = app.add_subcommand("watch")->group("");  // for the library alone
  watch->add_option("recording", watched)->required();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    log_error(std::string(error.what()) + " (see whyoom --help)");
    return kUsageError;
  }
  if (*run) return run_command(run_options);
  if (*report) return report_command(report_options);
  if (*watch) return watch_command(watched);
  log_error("give a command: run or report (see whyoom --help)");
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
