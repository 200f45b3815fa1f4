// Remedies for weights, optimizers and caches.
#include "report/diagnose/advice/remedy.h"

namespace whyoom::report {
namespace {

int64_t with_due(const Facts& facts, Use use) {
  return facts.bytes_in(use) + due_of(facts.in(use));
}

int64_t weights_in(const Facts& facts, std::string_view dtype) {
  return bytes_of(facts.select([&](const Part& part) {
    return part.use == Use::kWeights && contains(part.origin().dtype, dtype);
  }));
}

double share_of(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

bool is_sharded(const Facts& facts) {
  return facts.any_mentions({"/distributed/fsdp/", "/deepspeed/"});
}

bool is_trainers(const Facts& facts) { return facts.any_mentions({"transformers/trainer.py"}); }

// The batched step takes one more copy of the weights, for a moment.
Offer step_one_by_one(const Case& it) {
  const Facts& facts = it.facts;
  if (!mentions(facts.oom.request.origin, {"_multi_tensor_adam", "_multi_tensor_adamw"})) return {};
  const int64_t trained = facts.bytes_in(Use::kGradients);
  const int64_t temporaries = facts.bytes_in(Use::kOptimizer) - 2 * trained;
  const Part* largest = largest_of(facts.in(Use::kWeights));
  const int64_t rest = facts.live + facts.request - temporaries;
  const int64_t at_update = rest + 3 * (largest != nullptr ? largest->group->largest_bytes : 0);
  const int64_t at_forward = rest - trained + facts.forward_peak;
  if (!facts.is_from_log &&
      (temporaries <= 0 || scaled(std::max(at_update, at_forward), 1.05) > facts.room))
    return {};
  return Advice{is_trainers(facts)
                    ? "Set optim=\"adamw_torch_fused\""
                    : "Pass foreach=False to " + facts.oom.optimizer.value_or("the optimizer"),
                trained,
                Bound::kAtMost,
                {},
                false};
}

Offer factored_optimizer(const Case& it) {
  const Facts& facts = it.facts;
  if (contains(facts.oom.optimizer, "Adafactor") ||
      facts.any_mentions({"adafactor.py", "/factorized.py"}))
    return {};
  const std::string name =
      it.spelled(is_trainers(facts)                     ? "optim=\"adafactor\": Adafactor"
                 : facts.is_at_least("PyTorch", {2, 5}) ? "torch.optim.Adafactor, which"
                                                        : "transformers' Adafactor, which",
                 "keras.optimizers.Adafactor, which", "optax.adafactor, which");
  // While the state is being made, only Adam's size is known.
  const bool is_known = facts.step > 1 || contains(facts.oom.optimizer, "Adam");
  const bool has_temporaries =
      mentions(facts.oom.request.origin, {"_multi_tensor_adam", "_multi_tensor_adamw"});
  return Advice{fmt::format("Use {} keeps next to no state", name),
                with_due(facts, Use::kOptimizer),
                is_known && !has_temporaries && facts.oom.request.phase != Phase::kOptimizer
                    ? Bound::kAtMost
                    : Bound::kEstimate,
                {},
                true};
}

Offer shard(const Case& it) {
  const Facts& facts = it.facts;
  if (facts.engine.name != Engine::Name::kNone && !facts.is_training()) return {};
  if (is_sharded(facts)) return Advice{"Shard it over more GPUs"};
  const bool is_trained = with_due(facts, Use::kGradients) + with_due(facts, Use::kOptimizer) > 0;
  const bool can_map = !is_trained && facts.any_mentions({"/transformers/"});
  return Advice{it.spelled(can_map ? "Spread it over several GPUs with device_map=\"auto\""
                                   : "Shard it over several GPUs with FSDP",
                           "Shard it over several GPUs", "Shard it over several GPUs")};
}

// DDP keeps all of the state on every rank, so the GPUs for it are there already.
Offer shard_what_is_replicated(const Case& it) {
  if (is_sharded(it.facts) || !it.facts.any_mentions({"nn/parallel/distributed.py"})) return {};
  const int64_t buckets = it.facts.bytes_in(Use::kBuckets);
  return Advice{"Use FSDP's fully_shard in place of DDP, which keeps all of this on every rank",
                buckets + (it.claim.in_all() - buckets) / 2};
}

Offer shard_otherwise(const Case& it) { return shard_what_is_replicated(it) ? Offer() : shard(it); }

Offer half_precision(const Case& it) {
  const Facts& facts = it.facts;
  const double wide = share_of(weights_in(facts, "float32"), facts.bytes_in(Use::kWeights));
  if (wide <= 0.5 && !facts.is_from_log) return {};
  const std::string load = facts.any_mentions({"/transformers/", "/diffusers/"})
                               ? fmt::format("Load the model with {}=torch.bfloat16",
                                             facts.any_mentions({"/transformers/"}) &&
                                                     facts.is_at_least("Transformers", {4, 56})
                                                 ? "dtype"
                                                 : "torch_dtype")
                               : "Convert the model to torch.bfloat16 before it goes to the GPU";
  return it.shrinking(it.spelled(load,
                                 "Keep the variables in 16 bits: set the dtype policy to "
                                 "\"bfloat16\", not \"mixed_bfloat16\"",
                                 "Keep the parameters in bfloat16") +
                          (facts.is_from_log ? ", if it is in 32 bits now" : ""),
                      wide / 2, true);
}

Offer quantize(const Case& it) {
  const Facts& facts = it.facts;
  const int64_t weights = facts.bytes_in(Use::kWeights);
  if (weights_in(facts, "int") * 2 >= weights) return {};
  const bool is_all_trained = with_due(facts, Use::kGradients) * 2 > weights;
  return it.shrinking(is_all_trained
                          ? "Quantize the weights to 4 bits, and train only adapters such as LoRA"
                          : "Quantize the weights to 4 bits",
                      weights_in(facts, "float32") * 2 > weights ? 0.85 : 0.7, true);
}

Offer fewer_sequences(const Case& it) {
  const Facts& facts = it.facts;
  const int64_t spare = std::max<int64_t>(
      scaled(facts.room, 0.9) - (facts.live + facts.request - it.claim.bytes()), 1);
  const int64_t parts = std::clamp<int64_t>(it.claim.in_all() / spare + 1, 2, 64);
  constexpr auto kWhat = "the sequences decoded at once, or the tokens in each";
  return it.shrinking(
      parts == 2 ? fmt::format("Halve {}", kWhat) : fmt::format("Divide {}, by {}", kWhat, parts),
      1 - 1 / static_cast<double>(parts));
}

constexpr Remedy kRemedies[] = {
    {Sign::kUpcast,
     [](const Case& it) -> Offer {
       return it.removing(mentions(it.claim.origin(), {"prepare_model_for_kbit_training"})
                              ? "Drop that call, which is for quantized models; call "
                                "gradient_checkpointing_enable() yourself"
                              : "Leave the weights in 16 bits, or cast only those that you train",
                          Bound::kEstimate, true);
     }},
    {Sign::kUndonated,
     [](const Case& it) -> Offer {
       return it.removing(
           "Donate the old state with jax.jit(donate_argnums=), and do not use it again",
           Bound::kAtMost, false);
     }},
    {Sign::kUndonated, factored_optimizer, "smaller-optimizer"},
    {Sign::kTrainedState, shard_what_is_replicated, "shard"},
    {Sign::kTrainedState, step_one_by_one, "unbatched-step"},
    {Sign::kTrainedState, factored_optimizer, "smaller-optimizer"},
    {Sign::kTrainedState,
     [](const Case& it) -> Offer {
       const Text& name = it.facts.oom.optimizer;
       if (!it.facts.is(Framework::kPyTorch) || !contains(name, "Adam") || contains(name, "8bit") ||
           contains(name, "bitsandbytes"))
         return {};
       return Advice{
           fmt::format("Use {}, after pip install bitsandbytes",
                       is_trainers(it.facts) ? "optim=\"adamw_8bit\"" : "bitsandbytes' AdamW8bit"),
           scaled(with_due(it.facts, Use::kOptimizer), 0.75),
           Bound::kEstimate,
           {},
           true};
     }},
    {Sign::kTrainedState,
     [](const Case& it) -> Offer {
       const bool has_adapters = it.facts.any_mentions({"/peft/"});
       return Advice{.text = it.facts.is(Framework::kPyTorch) && !has_adapters
                                 ? "Train fewer weights, as with LoRA"
                                 : "Train fewer weights",
                     .changes_results = true};
     }},
    {Sign::kTrainedState, shard_otherwise},
    {Sign::kBareWeights, shard_what_is_replicated, "shard"},
    {Sign::kBareWeights, half_precision, "half-weights"},
    {Sign::kBareWeights, quantize},
    {Sign::kBareWeights, shard_otherwise},

    {Sign::kKeysAndValues, fewer_sequences, "fewer-sequences"},
    {Sign::kKeysAndValues,
     [](const Case& it) -> Offer {
       return it.claim.origin().dtype == "float32"
                  ? Offer(it.shrinking("Run the model in bfloat16", 0.5, true))
                  : Offer();
     }},
};

}  // namespace

std::span<const Remedy> state_remedies() { return kRemedies; }

}  // namespace whyoom::report
