#include "report/fix/answer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

#include "report/base/terminal.h"
#include "report/fit/margins.h"
#include "report/formats/engine.h"
#include "report/formats/phrases.h"

namespace whyoom::report::fix {
namespace {

std::string headline(const Answer& answer) {
  const Gpu& gpu = answer.gpu;
  const std::string card =
      gpu.name.empty() ? "a card of " + size_text(gpu.bytes) : "the " + gpu.name;
  const std::string job = answer.not_run.empty() ? "the job" : "the part of the job that was run";
  const size_t count = answer.changes.size();
  const std::string before = (answer.is_before_least ? "at least " : "") + size_text(answer.before);
  if (answer.engine.name != Engine::Name::kNone) {
    const std::string_view name = name_of(answer.engine.name);
    if (!answer.fits) return fmt::format("nothing that was tried lets {} start on {}", name, card);
    return count == 0 ? fmt::format("{} starts on {} as it is", name, card)
                      : fmt::format("with {} {} {} starts on {}", count,
                                    count == 1 ? "change" : "changes", name, card);
  }
  if (!answer.fits) {
    return count == 0
               ? fmt::format("no change was found with which the job fits {}; it needs {}", card,
                             before)
               : fmt::format("nothing that was tried is enough for {}; at best the job needs {}",
                             card, size_text(answer.after));
  }
  if (count == 0)
    return fmt::format("{} fits {} as it is: it needs {}", job, card, size_text(answer.after));
  return fmt::format("with {} {} {} needs {}{} and fits {}", count,
                     count == 1 ? "change" : "changes", job, size_text(answer.after),
                     answer.before > answer.after ? ", down from " + before + "," : "", card);
}

std::string listed(std::string_view label, const Words& sentences) {
  std::string out;
  for (const std::string& one : sentences) out += paragraph(out.empty() ? label : "", one);
  return out;
}

std::string instructions(const Answer& answer) {
  if (answer.changes.empty()) return {};
  const std::string diff = diff_of(answer.variant.patch);
  std::string out = "\n";
  if (!diff.empty() && answer.patch_path.empty()) {
    std::istringstream lines(diff);
    for (std::string line; std::getline(lines, line);) {
      std::erase(line, '\r');
      std::ranges::replace(line, '\t', ' ');
      out += printable(line) + "\n";
    }
    out += "\nTo get this as a file for patch, add -o fix.patch\n";
  } else if (!diff.empty()) {
    const bool has_returns = diff.find("\r\n") != diff.npos;
    out += printable(fmt::format("Apply it: patch -p1 {}< {}", has_returns ? "--binary " : "",
                                 shell_quoted(answer.patch_path))) +
           "\n";
  }
  Words words;
  for (const auto& [name, value] : answer.variant.variables)
    words.push_back(name + "=" + shell_quoted(value));
  for (const std::string& word : answer.variant.command) words.push_back(shell_quoted(word));
  return out +
         printable(
             fmt::format("{} {}", diff.empty() ? "Run:" : "Then run:", fmt::join(words, " "))) +
         "\n";
}

}  // namespace

std::string answer_text(const Answer& answer) {
  std::string out;
  for (const Change& change : answer.changes) {
    out +=
        paragraph(fmt::format("CHANGE {}", &change - answer.changes.data() + 1), change.text + ".");
    out += paragraph(
        "", fmt::format(
                "{}{}{}.",
                change.saves > 0 ? "Saves " + size_text(change.saves) + "; " : "Needs as much; ",
                change.changes_results ? "results may change: " : "", change.results));
  }
  out += engine_text(answer.engine, {});
  if (answer.fits && !answer.keeps_margin) {
    out += paragraph("TIGHT",
                     fmt::format("It ran, but without the margin of {}% that a real card may need.",
                                 fit::kMarginPercent));
  }
  if (!answer.growth.empty()) out += paragraph("GROWS", answer.growth);
  if (!answer.would_do.empty()) out += paragraph("WOULD DO", answer.would_do);
  if (!answer.fits) out += listed("TRIED", answer.rejected);
  out += listed("NOT TRIED", answer.untried) + listed("UNSURE", answer.doubts);
  if (!answer.not_run.empty()) out += paragraph("NOT RUN", answer.not_run);
  if (!answer.gpu_source.empty()) out += paragraph("GPU", answer.gpu_source);
  return fmt::format("whyoom: {} (simulated)\n{}{}{}", headline(answer), out.empty() ? "" : "\n",
                     out, instructions(answer));
}

std::string answer_json(const Answer& answer) {
  using Ordered = nlohmann::ordered_json;
  const auto or_null = [](const std::string& text) {
    return text.empty() ? Ordered() : Ordered(text);
  };
  Ordered changes = Ordered::array();
  for (const Change& change : answer.changes) {
    changes.push_back({{"id", change.id},
                       {"text", change.text},
                       {"saves", change.saves},
                       {"changes_results", change.changes_results},
                       {"results", change.results}});
  }
  const Ordered json = {{"schema", 1},
                        {"fits", answer.fits},
                        {"runs", answer.runs},
                        {"before", answer.before},
                        {"after", answer.after},
                        {"changes", changes},
                        {"patch", or_null(diff_of(answer.variant.patch))},
                        {"command", answer.variant.command},
                        {"environment", answer.variant.variables},
                        {"gpu", {{"name", or_null(answer.gpu.name)}, {"card", answer.gpu.bytes}}},
                        {"engine", engine_json(answer.engine, {})},
                        {"keeps_margin", answer.keeps_margin},
                        {"rejected", answer.rejected},
                        {"not_tried", answer.untried},
                        {"would_do", or_null(answer.would_do)},
                        {"grows", or_null(answer.growth)},
                        {"unsure", answer.doubts},
                        {"not_run", or_null(answer.not_run)}};
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Ordered::error_handler_t::replace) + "\n";
}

}  // namespace whyoom::report::fix
