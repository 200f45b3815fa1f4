#include "report/commands/arguments.h"
#include "report/commands/reading.h"
#include "report/formats/formats.h"

namespace whyoom::report {
namespace {

Command add_report(CLI::App& app) {
  const auto options = std::make_shared<ReportOptions>();
  std::vector<std::string> formats;
  formats.reserve(kFormats.size());
  for (const Format& format : kFormats) formats.emplace_back(format.name);
  CLI::App* report = app.add_subcommand("report", "Read recordings; this needs no GPU");
  report->add_option("paths", options->paths, "Recordings, or folders of them")->required();
  report->add_option("--format", options->format, "The default is text")
      ->check(CLI::IsMember(formats));
  report->add_option("-o,--output", options->output, "Write to this file")->type_name("FILE");
  report->footer("Example: whyoom report . --format json -o oom.json");
  return {report, [options] { return report_command(*options); }};
}

Command add_explain(CLI::App& app) {
  const auto options = std::make_shared<ExplainOptions>();
  CLI::App* explain = app.add_subcommand("explain", "Say what a job's log alone can tell");
  explain->add_option("log", options->path, "A log or a notebook; - is standard input")->required();
  explain->add_option("--format", options->format, "The default is text")
      ->check(CLI::IsMember({"text", "json"}));
  explain->footer("Example: whyoom explain slurm-4711.out");
  return {explain, [options] { return explain_command(*options); }};
}

}  // namespace

void add_reading_commands(CLI::App& app, Commands& commands) {
  commands.push_back(add_report(app));
  commands.push_back(add_explain(app));
}

}  // namespace whyoom::report
