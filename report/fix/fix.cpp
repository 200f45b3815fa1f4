#include "report/fix/fix.h"

#include <fmt/format.h>

#include <fstream>

#include "report/base/error.h"
#include "report/fix/card.h"
#include "report/fix/search.h"
#include "report/formats/output.h"
#include "report/launch/job.h"

namespace whyoom::report::fix {
namespace {

constexpr int kNothingIsEnough = 1;

// `-o train.py` is an easy slip.
void require_no_other_file(const std::string& path) {
  std::error_code ignored;
  std::string first;
  if (std::filesystem::is_regular_file(path, ignored) && std::getline(std::ifstream(path), first) &&
      !first.starts_with("--- ") && !path.ends_with(".patch") && !path.ends_with(".diff"))
    throw UserError(fmt::format("-o {} would overwrite a file that is not a patch", path));
}

}  // namespace

int fix_command(fit::Options options) {
  if (options.command.empty())
    throw UserError("a command is required, as in: whyoom fix -- python train.py");
  const Output patch{options.output};
  patch.require_writable();  // now, not after minutes
  require_no_other_file(patch.path);
  unsetenv("WHYOOM_ALLOW_WRITES");  // the sandbox is where the patched files are
  if (const auto problem = sandbox_problem({false, true}); problem) {
    throw UserError(problem->substr(0, problem->find(". To run")) +
                    ". Run whyoom fix on another machine: it needs no GPU");
  }
  const Card card = options.gpu ? Card{find_gpu(*options.gpu, "--gpu"), ""} : default_card();
  try {
    Experiments experiments(options, card.gpu);
    Answer answer = search(experiments, options.command, card.gpu);
    answer.gpu_source = card.source;
    answer.patch_path = patch.path;
    // Also if it is empty, or an earlier one would be taken for it.
    if (!patch.path.empty())
      patch.write([&](std::ostream& out) { out << diff_of(answer.variant.patch); });
    Output().write([&](std::ostream& out) {
      out << (options.format == "json" ? answer_json(answer) : answer_text(answer));
    });
    return answer.fits ? 0 : kNothingIsEnough;
  } catch (const fit::Interrupted& interrupted) {
    return end_like(interrupted.signal);
  }
}

}  // namespace whyoom::report::fix
