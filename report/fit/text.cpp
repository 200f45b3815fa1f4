#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "report/base/terminal.h"
#include "report/diagnose/advice/holders.h"
#include "report/fit/answer.h"
#include "report/fit/smallest_card.h"
#include "report/formats/engine.h"
#include "report/formats/phrases.h"
#include "report/model/lines.h"
#include "report/model/ranking.h"

namespace whyoom::report::fit {
namespace {

// Rounded up, so that the figure can be passed to --simulate.
std::string at_least(int64_t bytes) {
  const double unit = bytes > 1023 * kMiB ? 0x1p30 : 0x1p20;
  const double size = static_cast<double>(bytes) / unit;
  const double last_digit = size >= 100 ? 1 : size >= 10 ? 0.1 : 0.01;
  return size_text(std::llround(std::ceil(size / last_digit - 1e-9) * last_digit * unit));
}

std::string name_of(const Gpu& gpu) {
  return gpu.name.empty() ? "a card of " + size_text(gpu.bytes) : "the " + gpu.name;
}

std::string headline(const Answer& answer) {
  const std::string needs =
      fmt::format("needs {} {}", at_least(answer.needs),
                  answer.gpu_count > 1 ? fmt::format("on the fullest of {} GPUs", answer.gpu_count)
                                       : "of GPU memory");
  const bool is_whole = answer.not_run.empty();
  const std::string job = is_whole ? "the job" : "only part of the job was run; that";
  if (!answer.target) return job + " " + needs;
  const std::string gpu = name_of(answer.target->gpu);
  if (const auto& search = answer.search) {
    if (!search->largest)
      return fmt::format("no value fits {}; {} {}", gpu, search->range.low, needs);
    return is_whole ? fmt::format("the largest value that fits {} is {}", gpu, *search->largest)
                    : fmt::format("only part of the job was run; for that, {} takes at most {}",
                                  gpu, *search->largest);
  }
  if (answer.target->has_run && !answer.fits_target()) return "the job will outgrow " + gpu;
  if (answer.fits_target() && !is_whole) return job + " " + needs;
  return fmt::format("the job {} {}: it {}{}", answer.fits_target() ? "fits" : "does not fit", gpu,
                     needs, is_whole ? "" : " or more");
}

std::string target_lines(const Answer& answer) {
  if (!answer.target) return {};
  const Target& target = *answer.target;
  const std::string card = target.gpu.name.empty() ? "card of " + size_text(target.gpu.bytes)
                                                   : fmt::format("{} of {}", target.gpu.name,
                                                                 size_text(target.gpu.bytes));
  std::string text =
      fmt::format("{} {} a simulated {}.", answer.not_run.empty() ? "It" : "That part",
                  target.has_run ? "ran on" : "does not run on", card);
  if (answer.search && answer.search->largest) {
    const int64_t value = *answer.search->largest;
    text = fmt::format("{} ran on a simulated {}, and {}.", value, card,
                       value < answer.search->range.high ? fmt::format("{} did not", value + 1)
                                                         : "the range ends there");
    const std::optional<int64_t> safe = answer.search->with_margin;
    return paragraph("SEARCH",
                     text + (safe ? fmt::format(" The largest that keeps the margin is {}.", *safe)
                                  : " No value keeps the margin."));
  }
  if (target.has_run && target.gpu.bytes < answer.recommended) {
    text += target.gpu.name.empty() && answer.context == 0
                ? " That leaves no margin, and a real card also holds CUDA's context: give --gpu a "
                  "name to count it."
                : " That leaves less than the margin.";
  }
  return paragraph(answer.search ? "SEARCH" : "GPU", text);
}

std::string cache_lines(const Answer& answer) {
  if (auto parts = engine_parts(answer.engine, {}); !parts.empty()) {
    parts.insert(parts.begin(), fmt::format("On a card of {},", size_text(answer.engine_card)));
    return paragraph("ENGINE", parts, " ");
  }
  if (!answer.cache) return {};
  const Cache& cache = *answer.cache;
  std::string text = fmt::format("{} of keys and values: {} {} of {} tokens, at {} a token.",
                                 size_text(cache.bytes), cache.sequences,
                                 cache.sequences == 1 ? "sequence" : "sequences", cache.tokens,
                                 size_text(cache.per_token()));
  // What the pool wastes grows with the cache.
  const int64_t fixed = answer.peak.live_bytes() - cache.bytes + answer.context;
  if (const int64_t room = answer.target ? answer.room_on(answer.target->gpu) - fixed : 0;
      room > 0 && answer.needs > fixed) {
    const auto tokens =
        static_cast<int64_t>(static_cast<double>(room) / static_cast<double>(answer.needs - fixed) *
                             static_cast<double>(cache.sequences * cache.tokens));
    text += fmt::format(" There is room for about {} tokens, or {} such sequences.", tokens,
                        tokens / cache.tokens);
  }
  return paragraph("CACHE", text);
}

std::string size_lines(const Answer& answer) {
  std::string context =
      answer.context == 0 ? size_text(answer.real_context) + " for CUDA's context, then " : "";
  if (answer.buffers > 0) context += size_text(answer.buffers) + " for NCCL's buffers, then ";
  if (answer.further_reserve > 0)
    context += size_text(answer.further_reserve) + " that TensorFlow should leave free, then ";
  return paragraph(
             "NEEDS",
             answer.engine_card != 0
                 ? at_least(answer.needs) +
                       ": by arithmetic, the card that leaves a cache for one sequence of the "
                       "longest kind."
                 : fmt::format(
                       "{}: the smallest simulated card that it runs on{}, to {}%.",
                       at_least(answer.needs),
                       answer.peak.ledger.context > answer.context ? ", less the context" : "",
                       answer.precision)) +
         paragraph("RECOMMEND", fmt::format("{}: that adds {}a margin of {}%.",
                                            at_least(answer.recommended), context, kMarginPercent));
}

std::string gpu_lines(const Answer& answer) {
  const std::pair<Suitability, std::string_view> lines[] = {
      {Suitability::kFits, answer.not_run.empty() ? "FITS" : "SO FAR"},
      {Suitability::kTight, "TIGHT"},
      {Suitability::kTooSmall, "TOO SMALL"}};
  std::string out;
  for (const auto& [verdict, label] : lines) {
    std::vector<std::string_view> names;
    for (const Gpu& gpu : known_gpus()) {
      if (answer.verdict_on(gpu) == verdict) names.push_back(gpu.name);
    }
    const bool is_for_now = verdict == Suitability::kFits && answer.outgrows(answer.recommended);
    if (names.size() == known_gpus().size()) {
      out += paragraph(label,
                       fmt::format("{}very GPU that whyoom knows, from the {} to the {}.",
                                   is_for_now ? "At first, e" : "E", names.front(), names.back()));
    } else if (!names.empty()) {
      out += paragraph(label,
                       fmt::format("{}{}", is_for_now ? "At first: " : "", fmt::join(names, ", ")));
    }
  }
  return out;
}

std::string growth_lines(const Answer& answer) {
  constexpr size_t kExamples = 3;
  if (!answer.growth) return {};
  std::vector<Gpu> gpus;
  if (answer.target) gpus.push_back(answer.target->gpu);
  for (const Gpu& gpu : known_gpus()) {
    if (!answer.target && gpus.size() < kExamples && answer.verdict_on(gpu) == Suitability::kFits &&
        (gpus.empty() || gpu.bytes >= 2 * gpus.back().bytes))
      gpus.push_back(gpu);
  }
  std::vector<std::string> parts;
  parts.reserve(gpus.size());
  for (const Gpu& gpu : gpus) {
    if (answer.target && answer.target->filled_in_step) {
      parts.push_back(fmt::format("{} in step {}", name_of(gpu), *answer.target->filled_in_step));
      continue;
    }
    parts.push_back(fmt::format("{} in about step {}", name_of(gpu),
                                answer.growth->fills_in_step(answer.room_on(gpu))));
  }
  return paragraph(
             "GROWS",
             fmt::format("Its memory grows by {} a step, so these figures hold for {} steps.{}",
                         size_text(answer.growth->per_step), answer.steps,
                         parts.empty() ? ""
                                       : fmt::format(" If that goes on, it fills {}.",
                                                     fmt::join(parts, ", ")))) +
         (answer.kept_by ? paragraph("KEPT BY", holding_text(*answer.kept_by)) : "");
}

std::string peak_lines(const Answer& answer) {
  constexpr size_t kRows = 5;
  const Moment& peak = answer.peak;
  const std::vector<Allocation> held = with_buffers_opened(peak.allocations);
  const auto share = [&](int64_t bytes) {
    const int64_t all = std::max<int64_t>(peak.live_bytes(), 1);
    return fmt::format("{}%", (100 * bytes + all / 2) / all);
  };
  std::map<std::string_view, int64_t> sums;
  for (const Allocation& group : held) sums[report::name_of(group.role)] += group.bytes;
  std::vector<std::pair<std::string_view, int64_t>> roles(sums.begin(), sums.end());
  std::ranges::sort(roles, std::greater(), [](const auto& role) { return role.second; });
  std::vector<std::string> parts{
      fmt::format("{}{}{}:", size_text(peak.live_bytes()), when_text(peak),
                  answer.rank ? fmt::format(" of rank {}", *answer.rank) : "")};
  for (const auto& [role, bytes] : roles) {
    if (bytes * 200 >= peak.live_bytes())
      parts.push_back(fmt::format("{}{} {}", parts.size() > 1 ? "+ " : "", role, size_text(bytes)));
  }

  const Lines lines(held);
  const bool with_model = has_several_models(peak);
  const std::vector<Row> rows =
      peak.layers.empty() ? rank_by_line(held) : rank_by_layer(held, kRows);
  std::vector<std::vector<std::string>> cells{{"HELD BY", "peak", "layer", "role", "made at"}};
  int64_t rest = 0;
  for (const Row& row : rows) {
    if (cells.size() > kRows) {
      rest += row.bytes;
      continue;
    }
    cells.push_back({"  " + size_text(row.bytes), share(row.bytes),
                     row.layer ? layer_text(row.model, *row.layer, with_model) : "(no layer)",
                     std::string(report::name_of(row.largest->role)),
                     lines.of(row.largest->origin).place});
  }
  if (rest > 0)
    cells.push_back({size_text(rest), share(rest), fmt::format("{} more", rows.size() - kRows)});
  return paragraph("PEAK", parts, " ") + table(std::move(cells));
}

std::string course_line(const Answer& answer) {
  if (answer.steps == 0 && answer.stop == Stop::kEnded) return paragraph("RAN", "To its end.");
  // In the order of Stop.
  constexpr std::string_view kWhy[] = {"to its end", "as asked", "until its memory repeated",
                                       "in which its memory did not repeat",
                                       "until its memory had long stopped rising"};
  if (answer.stop == Stop::kReady) return paragraph("RAN", "Until the server was ready.");
  return paragraph("RAN",
                   fmt::format("{} {}, {}.", answer.steps, answer.steps == 1 ? "step" : "steps",
                               kWhy[static_cast<size_t>(answer.stop)]));
}

}  // namespace

std::string answer_text(const Answer& answer) {
  std::string out = fmt::format("whyoom: {} (simulated{})\n\n", headline(answer),
                                answer.doubts.empty() ? "" : ", unsure");
  if (!answer.not_run.empty()) out += paragraph("NOT RUN", answer.not_run);
  out += target_lines(answer) + size_lines(answer) + cache_lines(answer) + growth_lines(answer);
  for (const Doubt& doubt : answer.doubts)
    out += paragraph(&doubt == answer.doubts.data() ? "UNSURE" : "", doubt.text);
  out += gpu_lines(answer) + "\n" + peak_lines(answer) + "\n" + course_line(answer);
  for (const std::string& text : answer.assumptions)
    out += paragraph(&text == answer.assumptions.data() ? "ASSUMED" : "", text);
  return out;
}

}  // namespace whyoom::report::fit
