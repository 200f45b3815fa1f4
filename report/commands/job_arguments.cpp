#include "report/commands/arguments.h"
#include "report/fit/fit.h"
#include "report/fix/fix.h"
#include "report/launch/run.h"

namespace whyoom::report {
namespace {

constexpr int kMostRanks = 1 << 16;

// The options that take no value.
constexpr std::string_view kFlags[] = {"--allow-writes", "--allow-network", "--to-end",
                                       "--verbose"};

void add_permissions(CLI::App& command, Permissions& allowed) {
  command.add_flag("--allow-writes", allowed.writes, "Let a simulated job change real files");
  command.add_flag("--allow-network", allowed.network, "Let a simulated job use the network");
}

Command add_run(CLI::App& app, const std::vector<std::string>& job) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App* run = app.add_subcommand("run", "Run a job under whyoom, and exit as the job does");
  CLI::Option* simulate = run->add_option("--simulate", options->simulate,
                                          "Use a simulated GPU, as in 6GiB or A100-80GB")
                              ->type_name("SIZE|NAME");
  run->add_option("--devices", options->devices, "How many GPUs to simulate")
      ->check(CLI::Range(1, fit::kMostCards))
      ->needs(simulate);
  add_permissions(*run, options->allowed);
  run->footer("The job follows the options, after --. Example: whyoom run -- python train.py");
  return {run, [options, &job] {
            options->command = job;
            return run_command(*options);
          }};
}

Command add_fit(CLI::App& app, const std::vector<std::string>& job) {
  const auto options = std::make_shared<fit::Options>();
  CLI::App* fit = app.add_subcommand("fit", "Say how much GPU memory a job needs, with no GPU");
  CLI::Option* gpu =
      fit->add_option("--gpu", options->gpu, "Exit with 1 unless it fits this: 24GiB, A100-80GB")
          ->type_name("SIZE|NAME");
  fit->add_option("--search", options->search,
                  "Find the largest value of {} that fits, as in 1..512")
      ->type_name("LOW..HIGH")
      ->needs(gpu);
  CLI::Option* steps = fit->add_option("--steps", options->steps,
                                       "Run this many steps, not just until memory repeats")
                           ->check(CLI::Range(1, INT32_MAX));
  fit->add_flag("--to-end", options->to_end, "Run the job to its end")->excludes(steps);
  fit->add_option("--devices", options->devices,
                  "How many GPUs; by default, what torchrun asks for")
      ->check(CLI::Range(1, kMostRanks));
  fit->add_option("--real-ranks", options->real_ranks,
                  "Run only this many of the ranks; beyond 16, two")
      ->check(CLI::Range(1, fit::kMostCards));
  fit->add_option("--context", options->context, "Count a CUDA context of this size as needed")
      ->type_name("SIZE");
  fit->add_option("--format", options->format, "The default is text")
      ->check(CLI::IsMember({"text", "json"}));
  fit->add_option("-o,--output", options->output, "Write to this file")->type_name("FILE");
  fit->add_flag("--verbose", options->verbose, "Show the job's output, on standard error");
  add_permissions(*fit, options->allowed);
  fit->footer(
      "The job follows the options, after --. Examples:\n"
      "  whyoom fit -- python train.py\n"
      "  whyoom fit --gpu 24GiB --search 1..512 -- python train.py --batch {}");
  return {fit, [options, &job] {
            options->command = job;
            return fit::fit_command(*options);
          }};
}

Command add_fix(CLI::App& app, const std::vector<std::string>& job) {
  const auto options = std::make_shared<fit::Options>();
  CLI::App* fix = app.add_subcommand("fix", "Find a patch with which a job fits, with no GPU");
  fix->add_option("--gpu", options->gpu,
                  "By default, that of the last failure here, or this machine's")
      ->type_name("SIZE|NAME");
  fix->add_option("-o,--output", options->output, "Write the patch to this file")
      ->type_name("PATCH");
  fix->add_option("--format", options->format, "The default is text")
      ->check(CLI::IsMember({"text", "json"}));
  fix->add_option("--devices", options->devices,
                  "How many GPUs; by default, what the command asks for")
      ->check(CLI::Range(1, kMostRanks));
  fix->add_flag("--verbose", options->verbose, "Show the job's output, on standard error");
  fix->add_flag("--allow-network", options->allowed.network, "Let the job use the network");
  fix->footer(
      "The job follows the options, after --. None of your files is changed. Example:\n"
      "  whyoom fix --gpu RTX-4090 -o fix.patch -- python train.py");
  return {fix, [options, &job] {
            options->command = job;
            return fix::fix_command(*options);
          }};
}

}  // namespace

void add_job_commands(CLI::App& app, const std::vector<std::string>& job, Commands& commands) {
  commands.push_back(add_run(app, job));
  commands.push_back(add_fit(app, job));
  commands.push_back(add_fix(app, job));
}

int split_off_job(int argc, char** argv, std::vector<std::string>& job) {
  const std::string_view command = argc < 2 ? "" : argv[1];
  if (command != "run" && command != "fit" && command != "fix") return argc;
  for (int at = 2; at < argc; ++at) {
    const std::string_view word = argv[at];
    if (word == "--" || !word.starts_with('-')) {
      job.assign(argv + at + (word == "--" ? 1 : 0), argv + argc);
      return at;
    }
    if (word.find('=') == std::string_view::npos && std::ranges::count(kFlags, word) == 0) ++at;
  }
  return argc;
}

}  // namespace whyoom::report
