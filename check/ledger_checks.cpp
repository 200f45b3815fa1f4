// The checks of each kind of memory, of CUPTI and of NVML.
#include <fmt/format.h>

#include "check/observe.h"

namespace whyoom::check {
namespace {

using namespace std::chrono_literals;

Json live_by_kind(const Json& oom) {
  Json sums = Json::object();
  for (const Json* list : {&oom["allocations"], &oom["managed"]["allocations"],
                           &oom["imported"]["allocations"], &oom["pinned"]["allocations"]}) {
    for (const Json& group : *list) {
      const std::string kind = group["kind"];
      sums[kind] = sums.value(kind, int64_t{0}) + group["bytes"].get<int64_t>();
    }
  }
  return sums;
}

Json without(Json figures, std::initializer_list<const char*> names) {
  for (const char* name : names) figures.erase(name);
  return figures;
}

}  // namespace

Row check_kind(const Setup& setup, const std::string& kind) {
  return as_row(kind, [&] {
    const auto [job, oom] = observe(setup, {setup.probe("kind-probe"), kind}, 30s);
    require_equal("the live set", live_by_kind(oom), without(job, {"idle", "neighbour"}));
    require_equal("the idle pool", oom["ledger"]["pool_unused"], job.value("idle", int64_t{0}));
    return fmt::format("bytes exact; {} MiB unexplained", mebibytes(oom["ledger"]["unexplained"]));
  });
}

Row check_cupti(const Setup& setup, bool is_alone) {
  return as_row(is_alone ? "CUPTI alone, by injection" : "CUPTI, for calls that pass no hook", [&] {
    const auto [job, oom] =
        observe(setup, {setup.probe("kind-probe"), "a device reset", "unhooked"}, 30s,
                is_alone ? Way::kInjected : Way::kPreloaded);
    require_equal("the live set", live_by_kind(oom), job);
    require(oom["ledger"]["capacity"].is_number(), "the card's capacity is unknown");
    return "bytes exact";
  });
}

bool has_cupti(const Setup& setup) {
  const Row row = as_row("", [&] {
    if (lacks(observe(setup, {setup.probe("kind-probe"), "pitched memory"}, 30s).oom, "CUPTI"))
      throw Skipped("");
    return "";
  });
  return row.result != Result::kSkip;
}

Row check_ledger(const Setup& setup) {
  return as_row("the ledger against NVML", [&] {
    const auto [job, oom] = observe(setup, {setup.probe("kind-probe"), "imported memory"}, 30s);
    const Json& ledger = oom["ledger"];
    if (lacks(oom, "NVML")) throw Skipped("NVML hides this process or its size; no one was blamed");
    if (ledger["other_processes"].is_null()) {
      const Finished doctor =
          run_job(setup, {setup.root / "bin/whyoom", "doctor"}, std::nullopt, {}, 60s);
      require(doctor.out.find("NVML       Unavailable") != std::string::npos,
              "NVML works, but did not find the card by its UUID");
      throw Skipped("there is no NVML");
    }
    require(ledger["other_processes"] >= job["neighbour"], "the planted neighbour was not counted");
    require(ledger["context"].is_number(), "the context was not measured");
    const int64_t doubt = std::abs(mebibytes(ledger["unexplained"]));
    require(doubt <= 128 + mebibytes(ledger["capacity"]) / 50,
            fmt::format("{} MiB is unexplained", doubt));
    return fmt::format("context {} MiB, other processes {} MiB, unexplained {} MiB",
                       mebibytes(ledger["context"]), mebibytes(ledger["other_processes"]),
                       mebibytes(ledger["unexplained"]));
  });
}

Row check_fact(const Setup& setup, const std::string& fact) {
  return as_row(fact, [&] {
    const std::vector<std::string> command{setup.probe("fact-probe"), fact};
    const Finished bare = run_job(setup, command, std::nullopt, {}, 30s);
    const Finished job = run_job(setup, command, Way::kPreloaded, {}, 30s);
    require(bare.code == 0, "it fails even without whyoom: " + last_line(bare.out));
    require(job.code == 0, last_line(job.out));
    return last_line(job.out) +
           (job.out == bare.out ? "" : "; without whyoom: " + last_line(bare.out));
  });
}

Row check_profiler(const Setup& setup, const std::string& python) {
  return as_row("torch.profiler beside whyoom", [&] {
    const auto [job, oom] = observe(setup, {python, setup.probe("profiler_job.py")}, 60s);
    require_equal("the tensor bytes", oom["ledger"]["tensors"], job["allocated"]);
    require(lacks(oom, "CUPTI was left"), "whyoom did not give way");
    return "it saw " + job["profiled"].dump() + ", as it does without whyoom";
  });
}

Row check_library(const Setup& setup) {
  return as_row("cuBLAS's blocks, by hooks and by CUPTI", [&] {
    std::vector<std::string> command{setup.probe("kind-probe"), "cublas", "lookup"};
    command.insert(command.end(), setup.runtimes.begin(), setup.runtimes.end());
    const auto bytes_seen = [&](Way way, const char* variable) {
      const Json oom =
          observe(setup, command, 30s, way, {variable, "WHYOOM_SIM_LIBRARY_BYTES=8388608"}).oom;
      int64_t bytes = 0;
      for (const Json& group : oom["allocations"])
        bytes += group["library"] == "cuBLAS" ? group["bytes"].get<int64_t>() : 0;
      return bytes;
    };
    const int64_t by_hooks = bytes_seen(Way::kPreloaded, "WHYOOM_CUPTI=0");
    require(by_hooks > 0, "the hooks saw none");
    require_equal("what CUPTI saw", bytes_seen(Way::kInjected, "WHYOOM_CUPTI=1"), by_hooks);
    return fmt::format("{} bytes by either", by_hooks);
  });
}

}  // namespace whyoom::check
