#include "report/explain/advice.h"

#include "report/diagnose/advice/remedy.h"
#include "report/diagnose/diagnosis.h"
#include "report/explain/characters.h"
#include "report/explain/facts.h"
#include "report/explain/programs.h"
#include "report/formats/phrases.h"

namespace whyoom::report::explain {
namespace {

std::string quoted(const Event& event) { return "\"" + event.quote + "\""; }

LikelyCause host_cause(const Event& event, const Findings& findings) {
  if (event.kind == Kind::kSharedMemory) {
    return {CauseId::kHostMemory,
            "Shared memory (/dev/shm) is probably too small: " + quoted(event) + ".",
            std::string("Enlarge /dev/shm, as with docker run --shm-size=8g, or ") +
                (event.message->source == Source::kNccl ? "set NCCL_SHM_DISABLE=1, which is slower."
                                                        : "use fewer data loader workers.")};
  }
  if (event.message->source == Source::kLlama) {
    return {CauseId::kHostMemory,
            "The part of the model that is not on the GPU does not fit in host memory.",
            "Use a smaller model, quantization or context, or give the machine more RAM."};
  }
  if (event.kind == Kind::kOnHost) {
    const bool is_pinned = contains(event.quote, "CUDA") || contains(event.quote, "pinned") ||
                           contains(event.message->wording, "CUDA") ||
                           contains(event.message->wording, "pinned");
    return {CauseId::kHostMemory,
            is_pinned ? "The host could not pin more memory. The GPU was not what ran out."
                      : "An allocation in host memory failed. The GPU was not what ran out.",
            is_pinned ? "Pin or offload less, or give the job more host memory."
                      : "Make that array smaller or work on it in parts, or give the job more host "
                        "memory."};
  }
  std::string evidence = "The job was killed for its use of host memory: " + quoted(event) + ".";
  if (const Bytes used = findings.facts.value(Field::kHostUsed)) {
    const Bytes limit = findings.facts.value(Field::kHostLimit);
    evidence += " It had " + size_text(*used) +
                (limit ? ", and the limit was " + size_text(*limit) : "") + ".";
  }
  if (event.message->source == Source::kRay) {
    return {CauseId::kHostMemory, evidence,
            contains(event.quote, "object store")
                ? "Drop the references that `ray memory` lists, or raise object_store_memory."
                : "Run fewer of Ray's tasks or actors on a node, by raising num_cpus for each, or "
                  "give it more RAM."};
  }
  Source scheduler = Source::kKernel;
  for (const Event& other : findings.events) {
    if (other.kind == Kind::kHostKill && scheduler == Source::kKernel) {
      scheduler = other.message->source;
    }
  }
  const std::string more = scheduler == Source::kSlurm
                               ? "Raise whichever of --mem, --mem-per-cpu and --mem-per-gpu you "
                                 "use: all are host memory."
                           : scheduler == Source::kLsf ? "Raise the limit that bsub -M sets."
                                                       : "Give the job or its container more RAM.";
  return {CauseId::kHostMemory, evidence,
          more + " Or use fewer data loader workers, and smaller shuffle and cache buffers."};
}

std::string fault_advice(const Event& event, const Findings& findings) {
  const auto says = [&](std::string_view part) { return contains(event.quote, part); };
  if (event.kind == Kind::kStopped) {
    return says("LIMIT") ? "Ask for more time, or resume from a checkpoint."
                         : "Submit the job again, from a checkpoint if it has one.";
  }
  if (event.kind == Kind::kException) return "Fix that error; memory settings will not change it.";
  if (event.message->source == Source::kTriton) {
    return "That is a kernel's shared memory on the chip, and not the card's memory. Lower the "
           "kernel's block sizes or num_stages, or use another kernel.";
  }
  if (says("1EB") || says("exabyte")) {
    return "The size is corrupt. Look for an earlier error on another rank, or for collectives "
           "that the ranks call in different orders.";
  }
  if (event.kind == Kind::kLookAlike || says("kernel image") || says("version") || says("CuDNN")) {
    return "Check that the driver, CUDA, cuDNN and the framework's build suit each other and this "
           "GPU.";
  }
  if (says("ECC")) return "Report this GPU to whoever runs the machine, and use another.";
  return std::string("Check indices, labels and shapes against their bounds.") +
         (findings.shows(Setting::kLaunchBlocking)
              ? ""
              : " Rerun with CUDA_LAUNCH_BLOCKING=1, so that the traceback shows the faulty line.");
}

LikelyCause other_cause(const Event& event, const Explanation& explanation) {
  std::string evidence =
      event.kind == Kind::kStopped ? "The scheduler stopped the job: " : "The first error is ";
  evidence += quoted(event) + ".";
  if (const Bytes free = explanation.card.ledger.free) {
    evidence += " The card had " + size_text(*free) + " free.";
  }
  if (event.kind == Kind::kFault && explanation.recovered == 0 &&
      (!explanation.failures.empty() || explanation.findings.first(Kind::kLookAlike) != nullptr)) {
    evidence += " The errors that look like memory probably follow from it.";
  }
  return {CauseId::kNotOom, evidence, fault_advice(event, explanation.findings)};
}

void leave_open(const Event& event, Explanation& out) {
  if (event.kind == Kind::kKill) {
    out.unknown = {
        "who sent SIGKILL. Most often the host ran out of memory, but a time limit or a "
        "person can send it too"};
    out.to_decide =
        "Look for an OOM kill in dmesg -T, or in sacct -j JOB -o State,MaxRSS,ReqMem under Slurm.";
  } else if (event.kind == Kind::kBusError) {
    out.unknown = {
        "what sent SIGBUS. Most often a container's shared memory, /dev/shm, was full, but a full "
        "disk can too"};
    out.to_decide =
        "Enlarge /dev/shm, as with docker run --shm-size=8g, or watch df -h /dev/shm while the job "
        "runs.";
  } else if (event.kind == Kind::kException || event.kind == Kind::kCrash ||
             event.kind == Kind::kError) {
    out.unknown = {"what went wrong first"};
    out.to_decide = "Explain the whole log, with those of the other ranks and the scheduler.";
  } else {
    out.unknown = {
        "how much of the card was free. A full card gives this error, and so do a bad "
        "index and libraries that do not match"};
    out.to_decide =
        event.message->source == Source::kNccl && !out.findings.shows(Setting::kNcclDebug)
            ? "Rerun with NCCL_DEBUG=INFO, which prints the error behind this one."
            : "Watch nvidia-smi while it fails: with 1 GiB free, it is not memory.";
  }
}

std::vector<std::string> unknown_on_gpu(const Event& event, const Card& card) {
  if (event.kind == Kind::kRefusal) return {"which tensors hold the rest of the card"};
  std::vector<std::string> unknown{
      "which layers and lines hold the memory: the request that failed may only be the last to ask",
      "whether use grew from step to step"};
  if (!card.ledger.tensors) {
    unknown.emplace_back("how full the card was");
  } else if (!card.ledger.outside_pool) {
    unknown.emplace_back("how the memory outside the pool divides between this process and others");
  }
  if (contains(event.quote, "NVML_SUCCESS"))
    unknown.emplace_back(
        "the OOM's figures: PyTorch asserts as it writes them where NVML is limited, as on MIG");
  if (!event.was_raised) unknown.emplace_back("whether the job caught this failure and went on");
  return unknown;
}

void add_gpu_causes(const Event& decisive, Explanation& explanation) {
  if (std::optional<LikelyCause> own = programs_cause(decisive, explanation.findings)) {
    explanation.causes = {std::move(*own)};
    return;
  }
  const Facts facts = facts_of(decisive, explanation.findings, explanation.card);
  const std::vector<Cause> causes = causes_in(facts);
  for (const Cause& cause : causes) {
    const Advice& best = cause.advice[0];
    explanation.causes.push_back({cause.id, cause.finding, best.text + ".", best.saving});
    // An engine's flags each have a price, and which is least depends on the user.
    for (size_t i = 1; best.flag && i < cause.advice.size() && cause.advice[i].flag; ++i)
      explanation.causes.back().advice += " Or: " + cause.advice[i].text + ".";
  }
  if (const std::string futile = causes.empty() ? useless_anyway(facts) : causes[0].useless;
      !futile.empty())
    explanation.futile.push_back(futile);
}

}  // namespace

void advise(const Event& decisive, Explanation& explanation) {
  switch (explanation.verdict) {
    case Verdict::kGpuMemory:
      add_gpu_causes(decisive, explanation);
      explanation.unknown = unknown_on_gpu(decisive, explanation.card);
      break;
    case Verdict::kHostMemory:
      explanation.causes = {host_cause(decisive, explanation.findings)};
      explanation.futile = {"A GPU with more memory, or its allocator's settings."};
      explanation.unknown = {"what held the host's memory", "whether use grew over time"};
      break;
    case Verdict::kNotMemory:
      explanation.causes = {other_cause(decisive, explanation)};
      break;
    case Verdict::kUndecided:
      leave_open(decisive, explanation);
      break;
    case Verdict::kNoFailure:
      break;
  }
}

}  // namespace whyoom::report::explain
