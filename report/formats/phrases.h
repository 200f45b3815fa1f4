// The wording that the text report shares with the one-line messages.
#pragma once

#include "report/model/names.h"
#include "report/model/words.h"

namespace whyoom::report {

// All but its headline.
std::string fault_text(const Process& process, const Fault& fault);

// `rank 5 of 8 in the job failed first: GPU memory`.
std::string run_title(const Report& report, const Run& run);
// The summary of a run's ranks.
std::string run_text(const Report& report, const Run& run);

// `GPU 0 (RTX 2060, 5.79 GiB)`.
std::string device_in_full(const Moment& moment);
// `GPU 0 (RTX 2060, 5.79 GiB) ran out of memory in step 1, forward`.
std::string oom_text(const Process& process, const Oom& oom);
// What the job did after it. Empty if it simply exited.
std::string aftermath_text(const Process& process, const Oom& oom);
// What the whole step would have needed. Empty if that is not known.
std::string step_need_text(const Process& process, const Oom& oom);
// The ledger's remainder, with the unmeasured rows that it holds.
std::string unexplained_name(const Moment& moment);
std::string coverage_text(const Coverage& seen, bool simulated);
// As a shell would take it.
std::string command_text(const Process& process);
// `temporaries of train_step`.
std::string program_text(const Program& program);

// With its saving, whether that is enough, and whether the results change.
std::string advice_text(const Advice& advice);
std::string no_cause_text(const Moment& moment);

// The size, shape, operator with layer, and line of a failed request, where known.
std::vector<std::string> request_parts(const Request& request, const Moment& moment);
// How often the job failed and went on, and the last such request. Empty if it never did.
std::string recovered_text(const Process& process);
// The peak on the fullest of these processes' cards, and the headroom there.
std::string peak_text(const std::vector<Process>& processes);

}  // namespace whyoom::report
