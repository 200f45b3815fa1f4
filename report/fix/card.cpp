#include "report/fix/card.h"

#include <fmt/format.h>

#include "report/base/error.h"
#include "report/fit/margins.h"
#include "report/launch/nvml.h"
#include "report/load/finding.h"
#include "report/load/loading.h"
#include "report/model/words.h"

namespace whyoom::report::fix {
namespace {

std::optional<Card> card_of_last_failure() {
  std::vector<Process> processes;
  try {
    processes = load_all({"."}).processes;
  } catch (const UserError&) {
    return std::nullopt;  // there is no recording
  }
  std::optional<Card> last;
  uint64_t time = 0;
  for (const Process& process : processes) {
    for (const Oom& oom : process.ooms) {
      const Ledger& ledger = oom.moment.ledger;
      if (!oom.moment.gpu || !ledger.capacity || oom.unix_nanoseconds < time) continue;
      time = oom.unix_nanoseconds;
      Gpu gpu = gpu_like(oom.moment.device_name.value_or(""), *ledger.capacity);
      if (!process.simulated && gpu.name.empty()) gpu.context = fit::kRealContext;
      gpu.context = ledger.context.value_or(gpu.context);
      last = {gpu, fmt::format("It is the card of the last failure in this folder, that of {}.",
                               process_text(process))};
    }
  }
  return last;
}

}  // namespace

Card default_card() {
  if (std::optional<Card> card = card_of_last_failure()) return *card;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const auto index =
      static_cast<unsigned>(visible != nullptr ? std::strtoul(visible, nullptr, 10) : 0);
  if (const auto model = Nvml().model(index)) {
    Gpu gpu = gpu_like(model->first, static_cast<int64_t>(model->second));
    if (gpu.name.empty()) gpu.context = fit::kRealContext;
    return {gpu, fmt::format("It is this machine's {}.", model->first)};
  }
  throw UserError(
      "say which card the job has to fit, as in --gpu 24GiB: this folder has no recorded failure, "
      "and this machine has no GPU");
}

}  // namespace whyoom::report::fix
