#include <charconv>

#include "report/commands/arguments.h"
#include "report/commands/reading.h"
#include "report/formats/formats.h"

namespace whyoom::report {
namespace {

// Zero if it is not a whole number from 1.
size_t count_in(std::string_view text) {
  size_t count = 0;
  return std::from_chars(text.begin(), text.end(), count).ptr == text.end() ? count : 0;
}

void read_moment(const std::string& text, View& view) {
  view.at = text == "peak" ? At::kPeak : text == "end" ? At::kEnd : At::kOom;
  if (text.starts_with("oom:")) view.oom = count_in(text.substr(text.find(':') + 1));
  if (view.at == At::kOom && view.oom == 0 && text != "oom")
    throw CLI::ValidationError("--at",
                               "'" + text + "' is not a moment; give oom, oom:N, peak or end");
}

void read_rows(const std::string& text, View& view) {
  constexpr size_t kAll = INT32_MAX;
  view.rows = text == "all" ? kAll : std::min(count_in(text), kAll);
  if (view.rows == 0)
    throw CLI::ValidationError("--top", "give a number from 1, or all, not '" + text + "'");
}

// What `report` and `diff` share.
void add_view_options(CLI::App& command, View& view, Output& output) {
  const auto add = [&](const char* names, const char* type, const char* help, auto read) {
    return command
        .add_option_function<std::string>(
            names, [&view, read](const std::string& text) { read(text, view); }, help)
        ->type_name(type);
  };
  command.add_option("-o,--output", output.path, "Write to this file")->type_name("FILE");
  add("--at", "MOMENT",
      "oom, oom:N for the Nth, peak or end. The default is the failure, or else the peak",
      read_moment);
  command
      .add_option_function<int>(
          "--rank", [&view](int rank) { view.rank = rank; },
          "Show this rank, not the first to fail or the fullest")
      ->type_name("N");
  add("--by", "KEY", "Group the tables' rows by this", [](const std::string& text, View& into) {
    into.grouping = static_cast<Grouping>(std::ranges::find(kGroupings, text) - kGroupings.begin());
  })->check(CLI::IsMember(std::vector<std::string>(kGroupings.begin(), kGroupings.end())));
  add("--top", "N|all", "Show this many rows in each table", read_rows);
  command
      .add_option("--color", output.colour,
                  "The default, auto, is on a terminal unless NO_COLOR is set")
      ->type_name("WHEN")
      ->check(CLI::IsMember({"auto", "always", "never"}));
}

Command add_report(CLI::App& app) {
  const auto options = std::make_shared<ReportOptions>();
  std::vector<std::string> formats;
  formats.reserve(kFormats.size());
  for (const Format& format : kFormats) formats.emplace_back(format.name);
  CLI::App* report = app.add_subcommand("report", "Read recordings; this needs no GPU");
  report->add_option("paths", options->paths, "Recordings, or folders of them")->required();
  report
      ->add_option("--format", options->format,
                   "The default follows the file's extension, or is text")
      ->type_name("FORMAT")
      ->check(CLI::IsMember(formats));
  add_view_options(*report, options->view, options->output);
  report->add_flag("--stacks", options->view.has_stacks,
                   "Show the full stack of the request and of each row");
  report->footer(
      "Examples:\n"
      "  whyoom report . --format html -o oom.html\n"
      "  whyoom report . --by line --top 20 --stacks\n"
      "  whyoom report . --at peak --rank 3\n"
      "  whyoom report . --format snapshot -o oom.pickle     for PyTorch's memory_viz\n"
      "  whyoom report . --format perfetto -o oom.pftrace");
  return {report, [options] { return report_command(*options); }};
}

Command add_diff(CLI::App& app) {
  const auto options = std::make_shared<DiffOptions>();
  CLI::App* diff = app.add_subcommand("diff", "Say what changed between two recordings");
  diff->add_option("A", options->before, "The earlier recording, or a job's folder")->required();
  diff->add_option("B", options->after, "The later one")->required();
  diff->add_option("--format", options->format, "The default is text")
      ->type_name("FORMAT")
      ->check(CLI::IsMember({"text", "json"}));
  add_view_options(*diff, options->view, options->output);
  diff->footer(
      "A run that succeeds leaves a recording only if WHYOOM_KEEP=1 is set.\n"
      "Examples:\n"
      "  whyoom diff last-week/ today/\n"
      "  whyoom diff before.rec after.rec --at peak --by line --top all");
  return {diff, [options] { return diff_command(*options); }};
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
  commands.push_back(add_diff(app));
  commands.push_back(add_explain(app));
}

}  // namespace whyoom::report
