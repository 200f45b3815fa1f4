// Remedies for other processes, pools and their limits. None of them touches the computation.
#include <algorithm>

#include "report/diagnose/advice/remedy.h"

namespace whyoom::report {
namespace {

Advice freeing(const Case& it, std::string text, Bound bound = Bound::kAtMost) {
  return it.removing(std::move(text), bound, false);
}

Advice setting(const Case& it, const std::string& name, const std::string& value,
               std::string_view more = "") {
  Advice advice = freeing(it, fmt::format("Set {}={}{}", name, value, more));
  advice.variable = {name, value};
  return advice;
}

Offer grow_on_demand(const Case& it) {
  const Framework idle =
      std::ranges::find(it.facts.oom.moment.pools, it.claim.example->pool, &Pool::place)->framework;
  const bool is_second = it.claim.sign == Sign::kSecondPool;
  if (idle == Framework::kPyTorch)
    return freeing(it, "Call torch.cuda.empty_cache() when PyTorch is done");
  if (idle == Framework::kJax) {
    if (!it.facts.jax_preallocates())
      return freeing(it, "Keep JAX off the card: set JAX_PLATFORMS=cpu");
    return setting(it, "XLA_PYTHON_CLIENT_PREALLOCATE", "false",
                   is_second ? ", or JAX_PLATFORMS=cpu" : "");
  }
  const char* hide = "tf.config.set_visible_devices([], \"GPU\")";
  if (it.facts.setting("TF_FORCE_GPU_ALLOW_GROWTH") == "true")
    return freeing(it, fmt::format("Hide the card from TensorFlow: {}", hide));
  return setting(it, "TF_FORCE_GPU_ALLOW_GROWTH", "true",
                 is_second ? fmt::format(", or hide the card: {}", hide) : "");
}

Offer leave_room_outside(const Case& it) {
  const Facts& facts = it.facts;
  if (!facts.is_from_log)
    return freeing(it, "Call torch.cuda.empty_cache() just before " +
                           line_of(facts, facts.oom.request.origin));
  return freeing(
      it,
      it.spelled("Leave about 1 GiB outside the pool: create communicators early, and call "
                 "torch.cuda.empty_cache() just before the call that fails",
                 facts.setting("TF_FORCE_GPU_ALLOW_GROWTH")
                     ? "Leave about 1 GiB outside the pool, with "
                       "LogicalDeviceConfiguration(memory_limit=...)"
                     : "Set TF_FORCE_GPU_ALLOW_GROWTH=true, so that the pool does not take the "
                       "card at the start",
                 "Lower XLA_PYTHON_CLIENT_MEM_FRACTION, to leave about 1 GiB outside the pool"));
}

Offer raise_the_limit(const Case& it) {
  const char* jax = it.facts.setting("XLA_CLIENT_MEM_FRACTION") ? "XLA_CLIENT_MEM_FRACTION"
                                                                : "XLA_PYTHON_CLIENT_MEM_FRACTION";
  if (it.facts.is(Framework::kJax)) return setting(it, jax, "0.95");
  const bool is_in_settings =
      contains(it.facts.setting("PYTORCH_CUDA_ALLOC_CONF"), "memory_fraction") ||
      contains(it.facts.setting("PYTORCH_ALLOC_CONF"), "memory_fraction");
  return freeing(
      it, it.spelled(
              fmt::format("Raise or remove {}, unless your site set it",
                          is_in_settings ? "per_process_memory_fraction in the allocator's settings"
                                         : "torch.cuda.set_per_process_memory_fraction"),
              "Raise or remove memory_limit or per_process_gpu_memory_fraction, unless your site "
              "set it",
              ""));
}

Text pytorchs_allocator(const Facts& facts) {
  // Every version reads this name, and prefers it. The two are not merged.
  const Text own = facts.setting("PYTORCH_CUDA_ALLOC_CONF");
  const Text before = own ? own : facts.setting("PYTORCH_ALLOC_CONF");
  if (contains(before, "expandable_segments:True") || contains(before, "cudaMallocAsync") ||
      !facts.is_at_least("PyTorch", {1, 10}))
    return std::nullopt;
  // It does not go together with max_split_size_mb.
  const bool splits = contains(before, "max_split_size_mb");
  const bool expands = facts.is_at_least("PyTorch", {2, 1});
  if (!expands && splits) return std::nullopt;
  const bool keeps = before && !before->empty() && !splits && !contains(before, "expandable");
  return fmt::format("{}{}", keeps ? *before + "," : "",
                     expands ? "expandable_segments:True" : "max_split_size_mb:128");
}

Offer another_allocator(const Case& it) {
  const Facts& facts = it.facts;
  if (facts.is(Framework::kTensorFlow)) {
    if (facts.setting("TF_GPU_ALLOCATOR") == "cuda_malloc_async") return {};
    return setting(it, "TF_GPU_ALLOCATOR", "cuda_malloc_async");
  }
  if (!facts.is(Framework::kJax)) {
    const Text value = pytorchs_allocator(facts);
    return value ? Offer(setting(it, "PYTORCH_CUDA_ALLOC_CONF", *value)) : Offer();
  }
  if (facts.jax_allocator() != "bfc") return {};
  if (facts.jax_preallocates()) return setting(it, "XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async");
  Advice advice = setting(it, "XLA_PYTHON_CLIENT_PREALLOCATE", "true");
  advice.text = "Remove XLA_PYTHON_CLIENT_PREALLOCATE=" +
                facts.setting("XLA_PYTHON_CLIENT_PREALLOCATE").value_or("");
  return advice;
}

constexpr Remedy kRemedies[] = {
    {Sign::kOtherRanks,
     [](const Case& it) -> Offer {
       return freeing(it,
                      it.spelled("Call torch.cuda.set_device(local_rank) before any CUDA use, and "
                                 "load with map_location=\"cpu\"",
                                 "Give each rank its own card with tf.config.set_visible_devices",
                                 "Pass local_device_ids to jax.distributed.initialize"),
                      Bound::kExact);
     }},
    {Sign::kStrangers,
     [](const Case& it) -> Offer {
       return freeing(
           it, "Use a free GPU, by CUDA_VISIBLE_DEVICES, or end what holds this one if it is yours",
           Bound::kExact);
     }},
    {Sign::kSecondPool, grow_on_demand},
    {Sign::kPreallocated, grow_on_demand},
    {Sign::kBehindTheCache, leave_room_outside},
    {Sign::kForeignBlocks,
     [](const Case& it) -> Offer {
       if (it.facts.is_from_log)
         return it.removing(
             "Find what else in the process uses the GPU, such as NCCL or another framework, and "
             "limit it",
             Bound::kAtMost);
       return it.removing(fmt::format("Free or shrink what {} takes at {}",
                                      it.claim.origin().library.value_or("other code"), it.line()),
                          Bound::kAtMost);
     }},
    {Sign::kNotThePools,
     [](const Case& it) -> Offer {
       return freeing(it,
                      "See in nvidia-smi what else uses the card, and close it; if it is all this "
                      "job, set CUDA_MODULE_LOADING=LAZY");
     }},
    {Sign::kChosenCap, raise_the_limit, "lift-cap"},
    {Sign::kDefaultCap, raise_the_limit, "lift-cap"},
    {Sign::kUnreleased,
     [](const Case& it) -> Offer {
       return freeing(
           it,
           "Call torch.cuda.empty_cache() just before the capture, and give all graphs one pool");
     }},
    {Sign::kHoles, another_allocator, "allocator"},
    {Sign::kHoles,
     [](const Case& it) -> Offer {
       return it.removing("Keep tensor sizes the same from step to step, as by padding",
                          Bound::kAtMost);
     }},
};

}  // namespace

std::span<const Remedy> card_remedies() { return kRemedies; }

}  // namespace whyoom::report
