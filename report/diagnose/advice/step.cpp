// Remedies for what a step needs.
#include <algorithm>
#include <bit>

#include "report/diagnose/advice/activations.h"

namespace whyoom::report {
namespace {

const Part* made_by(const Claim& claim, Words ops) {
  const auto found = std::ranges::find_if(
      claim.parts, [&](const Part* part) { return is_op(part->origin(), ops); });
  return found != claim.parts.end() ? *found : nullptr;
}

const Part* product_in(const Claim& claim) {
  return made_by(claim, {"matmul", "mm", "bmm", "baddbmm", "einsum", "softmax", "cdist",
                         "scaled_dot_product_attention", "MatMul", "BatchMatMulV2", "Einsum",
                         "Softmax", "SoftmaxBackward0", "BmmBackward0", "dot_general"});
}

Offer fused_attention(const Case& it) {
  const Origin& origin = it.claim.origin();
  if (!is_square(origin) || rank_of(origin) < 3 || extent_of(origin, -1) < 256 ||
      (product_in(it.claim) == nullptr && !contains(origin.layer, "att")) ||
      is_op(origin, {"cdist"}) || it.facts.is(Framework::kTensorFlow))  // which has no fused kernel
    return {};
  if (is_op(origin, {"scaled_dot_product_attention"}))
    return Advice{
        "The slow kernel was chosen: run it under torch.nn.attention.sdpa_kernel to learn why"};
  const char* fused = it.facts.is(Framework::kJax)
                          ? "jax.nn.dot_product_attention(implementation=\"cudnn\"), in 16 bits,"
                      : it.facts.is_at_least("PyTorch", {2, 0})
                          ? "scaled_dot_product_attention"
                          : "PyTorch 2's scaled_dot_product_attention";
  return it.removing(
      fmt::format("If this is attention, use {} in {}", fused, where(it.facts, origin)),
      Bound::kEstimate);
}

// Only an operator that works element by element broadcasts.
Offer check_the_shapes(const Case& it) {
  const Origin& origin = it.claim.origin();
  const Part* first = made_by(
      it.claim, {"sub", "add", "mul", "div", "mse_loss", "l1_loss", "eq", "where", "Sub", "AddV2",
                 "Mul", "SquaredDifference", "jit_subtract", "jit_add", "jit_multiply"});
  if (!is_square(origin) || rank_of(origin) != 2 || first == nullptr ||
      product_in(it.claim) != nullptr)
    return {};
  return it.removing(fmt::format("Check the shapes at {0}: [{1},1] with [{1}] broadcasts to this",
                                 where(it.facts, first->origin()), extent_of(origin, 0)),
                     Bound::kEstimate, true);
}

int64_t chunks_for(const Case& it) {
  const int64_t spare =
      std::max<int64_t>(it.facts.room - it.facts.live + it.claim.bytes() - it.facts.request, 3);
  return std::max<int64_t>(2, it.claim.example->group->largest_bytes / (spare / 3) + 1);
}

Offer fewer_rows(const Case& it) {
  const int64_t chunks = chunks_for(it);
  const int64_t batch = it.facts.batch.value_or(0);
  if (batch < chunks || rank_of(it.claim.origin()) == 0 ||
      extent_of(it.claim.origin(), 0) % batch != 0)
    return {};
  const auto to = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(batch / chunks)));
  return it.shrinking(batch_text(it, batch, to),
                      1 - static_cast<double>(to) / static_cast<double>(batch));
}

Offer in_chunks(const Case& it) {
  if (it.facts.is_from_log) {
    return it.removing(
        "Print the shapes that go into that operation. Look for an unintended broadcast, or do the "
        "work in chunks",
        Bound::kAtMost);
  }
  const int64_t chunks = chunks_for(it);
  return it.shrinking(
      fmt::format("Work through {} in {} or more chunks{}", where(it.facts, it.claim.origin()),
                  chunks, it.facts.is(Framework::kJax) ? ", as with jax.lax.map(batch_size=)" : ""),
      1 - 1 / static_cast<double>(chunks));
}

Offer less_scratch(const Case& it) {
  const Facts& facts = it.facts;
  if (facts.is_from_log)
    return Advice{"Leave more of the pool free at this layer: give it a smaller batch or input"};
  const std::string op = it.claim.origin().op.value_or("that operator");
  const bool is_convolution = contains(op, "onv");
  const int64_t cap =
      std::max<int64_t>((it.claim.example->group->largest_bytes - facts.shortfall) / 2 >> 20, 1);
  const Text cublas = facts.setting("CUBLAS_WORKSPACE_CONFIG");
  std::string text = fmt::format("Call {} at {} on smaller pieces", op, it.line());
  if (cublas && cublas != ":4096:8" && !is_convolution) {
    text = "Set CUBLAS_WORKSPACE_CONFIG=:4096:8";
  } else if (is_convolution && facts.is(Framework::kPyTorch) &&
             facts.setting("CUDNN_CONV_WSCAP_DBG") != std::to_string(cap)) {
    text = fmt::format(
        "Set CUDNN_CONV_WSCAP_DBG={}, or try the other value of torch.backends.cudnn.benchmark",
        cap);
  } else if (is_convolution && facts.is(Framework::kTensorFlow) &&
             facts.setting("TF_CUDNN_USE_AUTOTUNE") != "0") {
    text = fmt::format("Set TF_CUDNN_USE_AUTOTUNE=0 and TF_CUDNN_WORKSPACE_LIMIT_IN_MB={}", cap);
  }
  return it.removing(text, Bound::kAtMost);
}

Offer smaller_layer(const Case& it) {
  Parts state = it.claim.parts;
  std::erase_if(state, [](const Part* part) { return !part->is_state(); });
  if (bytes_of(state) * 2 <= it.claim.bytes())
    return it.shrinking(
        "Shrink that layer's input or width, or run it in 4 chunks under checkpointing", 0.75);
  return it.removing("Make that layer smaller; if it follows a flatten, pool first with " +
                         it.spelled("AdaptiveAvgPool2d", "GlobalAveragePooling2D", "a mean"),
                     Bound::kEstimate, true);
}

Offer tile_the_decoder(const Case& it) {
  const Origin& asked = it.facts.oom.request.origin;
  if (it.facts.is_training() || !mentions(asked, {"/diffusers/models/autoencoders/"}) ||
      mentions(asked, {"tiled_decode", "tiled_encode"}))
    return {};
  return Advice{.text = "Call vae.enable_tiling()", .changes_results = true};
}

// Backward through a scan keeps each intermediate value of every iteration, in one stack.
Offer rematerialize_the_scan(const Case& it) {
  if (!it.facts.is(Framework::kJax) || it.facts.asked() != nullptr) return {};
  const Origin& stack = it.claim.origin();
  const bool is_stack_of_a_value = std::ranges::any_of(
      it.claim.parts, [&](const Part* part) { return is_stack_of(stack, part->origin()); });
  if (!is_stack_of_a_value || it.claim.example->group->bytes * 4 < it.claim.bytes()) return {};
  return Advice{fmt::format("A scan keeps the values of all {} iterations. If that is for a "
                            "gradient, wrap its body in jax.checkpoint",
                            extent_of(stack, 0)),
                it.claim.example->group->bytes,
                Bound::kEstimate,
                {},
                false};
}

// A variable keeps the last step's output until this step assigns to it.
Offer drop_the_last_output(const Case& it) {
  Parts old = it.claim.parts;
  std::erase_if(old, [](const Part* part) {
    return part->use != Use::kOld || part->role() != Role::kActivation;
  });
  if (!it.facts.is_share(bytes_of(old), 0.1) || bytes_of(old) < it.facts.shortfall) return {};
  return Advice{fmt::format("At the end of each step, del the output of {}",
                            where(it.facts, largest_of(old)->origin())),
                bytes_of(old), Bound::kAtMost};
}

// With no batch to name, a share of it is the most that can be said.
Offer smaller_inputs(const Case& it) {
  const Facts& facts = it.facts;
  if (facts.batch > 1) return {};
  const int64_t spare = scaled(facts.room, 0.9) - (facts.live + facts.request - it.claim.bytes());
  const int64_t parts = spare > 0 && !facts.is_from_log
                            ? std::clamp<int64_t>(it.claim.in_all() / spare + 1, 2, 1024)
                            : 2;
  const double share = 1 - 1 / static_cast<double>(parts);
  if (facts.batch == 1) return it.shrinking("Use shorter or smaller inputs", share, true);
  return it.shrinking(
      (parts == 2 ? "Halve the batch or the inputs' size"
                  : fmt::format("Divide the batch or the inputs' size by {}", parts)) +
          (facts.is_training() ? ", and accumulate gradients" : ""),
      share);
}

Offer mixed_precision(const Case& it) {
  int64_t wide = 0;
  int64_t narrow = 0;
  for (const Part* part : it.claim.parts) {
    if (part->origin().dtype == "float32") wide += part->bytes();
    if (contains(part->origin().dtype, "float16")) narrow += part->bytes();
  }
  // Autocast leaves some operators in 32 bits, so any share in 16 shows that it is on.
  if (wide < scaled(it.claim.bytes(), 0.8) || narrow * 100 > wide) return {};
  const char* pytorch = it.facts.any_mentions({"transformers/trainer.py"}) ? "Set bf16=True"
                        : it.facts.any_mentions({"/lightning/", "/pytorch_lightning/"})
                            ? "Set precision=\"bf16-mixed\""
                            : "Run it under torch.autocast";
  return it.shrinking(
      it.spelled(pytorch, "Set the \"mixed_bfloat16\" policy", "Compute in bfloat16"), 0.4, true);
}

Offer no_tuning(const Case& it) {
  const Facts& facts = it.facts;
  std::vector<std::string_view> settings;
  if (!contains(facts.setting("XLA_FLAGS"), "autotune_level=0"))
    settings.emplace_back("XLA_FLAGS=--xla_gpu_autotune_level=0");
  if (facts.is(Framework::kTensorFlow) && facts.setting("TF_CUDNN_USE_AUTOTUNE") != "0")
    settings.emplace_back("TF_CUDNN_USE_AUTOTUNE=0");
  if (!facts.is_tuning || settings.empty()) return {};
  return Advice{fmt::format("Switch tuning off: {}", fmt::join(settings, ", "))};
}

constexpr Remedy kRemedies[] = {
    {Sign::kScratch, less_scratch},
    {Sign::kOutlier,
     [](const Case& it) -> Offer {
       if (it.claim.figure != 0)
         return it.removing("Truncate, split or skip the largest inputs", Bound::kEstimate, true);
       Advice advice = it.removing("Truncate, split or skip inputs larger than " +
                                       shape_text(it.facts.oom.largest_input.value_or(Shape())),
                                   Bound::kEstimate, true);
       // Steps with such inputs have finished, and this one began with no more than they did.
       if (!it.facts.is_share(it.facts.bytes_in(Use::kOld), 0.1)) advice.is_enough = true;
       return advice;
     }},
    {Sign::kOutlier,
     [](const Case&) -> Offer {
       return Advice{"Batch by total size, and try the largest batch first"};
     }},
    {Sign::kHugeRequest, fused_attention},
    {Sign::kHugeRequest, check_the_shapes},
    {Sign::kHugeRequest, tile_the_decoder, "tiling"},
    {Sign::kHugeRequest, fewer_rows},
    {Sign::kHugeRequest, in_chunks},
    {Sign::kLogits,
     [](const Case& it) -> Offer {
       return it.shrinking(fmt::format("Apply that layer and the loss to 8 chunks of the rows{}",
                                       it.facts.is_training() ? ", each under checkpointing" : ""),
                           0.875);
     }},
    {Sign::kLogits, fewer_rows},
    {Sign::kLogits,
     [](const Case& it) -> Offer {
       const bool applies = it.facts.any_mentions({"transformers/trainer.py"}) &&
                            !it.facts.any_mentions({"/liger_kernel/"});
       return applies ? Offer(Advice{"Set use_liger_kernel=True, after pip install liger-kernel"})
                      : Offer();
     }},
    {Sign::kLargeLayer, tile_the_decoder, "tiling"},
    {Sign::kLargeLayer, smaller_layer},
    {Sign::kActivations, tile_the_decoder, "tiling"},
    {Sign::kActivations, rematerialize_the_scan, "checkpoint"},
    {Sign::kActivations, smaller_batch, "accumulate"},
    {Sign::kActivations,
     [](const Case& it) { return it.facts.batch == 1 ? checkpointing(it) : smaller_inputs(it); }},
    {Sign::kActivations, drop_the_last_output},
    {Sign::kActivations,
     [](const Case& it) {
       return it.facts.batch == 1 || rematerialize_the_scan(it) ? Offer() : checkpointing(it);
     },
     "checkpoint"},
    {Sign::kActivations, mixed_precision, "mixed-precision"},
    {Sign::kActivations, no_tuning},
    {Sign::kActivations,
     [](const Case& it) { return it.facts.batch == 1 ? smaller_inputs(it) : Offer(); }},
};

}  // namespace

std::span<const Remedy> step_remedies() { return kRemedies; }

}  // namespace whyoom::report
