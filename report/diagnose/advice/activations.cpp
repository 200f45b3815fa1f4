#include "report/diagnose/advice/activations.h"

#include <algorithm>
#include <bit>
#include <set>

#include "report/model/folding.h"

namespace whyoom::report {
namespace {

struct Blocks {
  std::map<std::string, int64_t> inputs;  // by block
  int64_t bytes = 0;
  int64_t due = 0;
};

std::string call_for(const Case& it, const Text& model, const std::string& blocks) {
  const Facts& facts = it.facts;
  if (facts.any_mentions({"/transformers/models/"})) {
    return facts.any_mentions({"transformers/trainer.py"})
               ? "Set gradient_checkpointing=True"
               : "Call model.gradient_checkpointing_enable()";
  }
  if (facts.any_mentions({"/diffusers/models/"}))
    return "Call enable_gradient_checkpointing() on the model";
  if (facts.any_mentions({"/timm/models/"})) return "Call model.set_grad_checkpointing()";
  // Keras 2, which lives on as tf-keras, has no `remat`.
  const bool has_remat = facts.is_at_least("Keras", {3, 9}) && !facts.any_mentions({"/tf_keras/"});
  return fmt::format("Wrap {} in {}",
                     blocks.empty()
                         ? "each block"
                         : layer_text(model, blocks, has_several_models(facts.oom.moment)),
                     it.spelled("torch.utils.checkpoint, with use_reentrant=False",
                                has_remat ? "keras.remat" : "tf.recompute_grad", "jax.checkpoint"));
}

}  // namespace

std::string batch_text(const Case& it, int64_t from, int64_t to) {
  const Facts& facts = it.facts;
  std::string lower = fmt::format("Lower the batch from {} to {}", from, to);
  const int64_t times = (from + to - 1) / to;
  if (facts.any_mentions({"transformers/trainer.py"})) {
    if (mentions(facts.oom.request.origin, {"evaluation_loop"}))
      return fmt::format("{}: per_device_eval_batch_size={}", lower, to);
    if (!facts.is_training()) return lower;
    return fmt::format(
        "{}: per_device_train_batch_size={}, with {} times the gradient_accumulation_steps", lower,
        to, times);
  }
  const bool is_keras = facts.any_mentions({"/keras/", "/tf_keras/"});
  if (is_keras) lower += fmt::format(": batch_size={}", to);
  if (!facts.is_training()) return lower;
  if (facts.any_mentions({"/lightning/", "/pytorch_lightning/"}))
    return fmt::format("{}, with {} times the accumulate_grad_batches", lower, times);
  if (facts.is_at_least("Keras", {3, 0}) && facts.any_mentions({"/keras/"}))
    return fmt::format("{}, with gradient_accumulation_steps={} in the optimizer", lower, times);
  return lower + ", and accumulate gradients";
}

Offer checkpointing(const Case& it) {
  const Facts& facts = it.facts;
  if (!facts.is_training() && !facts.is_from_log) return {};
  if (facts.any_mentions({"torch/utils/checkpoint.py", "recompute_grad", "/ad_checkpoint.py",
                          "/remat.py", "remat"}))
    return {};
  std::map<std::pair<Text, std::string>, Blocks> runs;
  bool has_running_statistics = false;
  for (const Part* part : it.claim.parts) {
    const Origin& origin = part->origin();
    has_running_statistics |= contains(origin.op, "batch_norm");
    if (part->role() != Role::kActivation || origin.layer.value_or("").empty()) continue;
    const std::string block = block_of(origin);
    Blocks& run = runs[{origin.model, pattern_of(block)}];
    run.bytes += part->bytes();
    run.due += part->is_request ? 0 : part->due;
    const int64_t one = part->group->largest_bytes;
    int64_t& input = run.inputs.try_emplace(block, one).first->second;
    if (one * 8 > input) input = std::min(input, one);
  }
  const auto most =
      std::ranges::max_element(runs, {}, [](const auto& entry) { return entry.second.bytes; });
  if (most == runs.end()) return Advice{call_for(it, {}, "")};
  // Each block keeps its input, and one at a time is whole.
  const Blocks& run = most->second;
  std::set<std::string> names;
  int64_t kept = 0;
  for (const auto& [name, input] : run.inputs) {
    names.insert(name);
    kept += input;
  }
  // The blocks that the step did not reach are known by their weights.
  for (const Part* part : facts.in(Use::kWeights)) {
    const Origin& origin = part->origin();
    if (origin.layer.value_or("").empty() || origin.model != most->first.first) continue;
    if (const std::string block = block_of(origin); pattern_of(block) == most->first.second)
      names.insert(block);
  }
  const double to_come = static_cast<double>(run.bytes + run.due) /
                         static_cast<double>(std::max<int64_t>(run.bytes, 1));
  const int64_t saving = scaled(run.bytes - kept, to_come) - run.bytes / std::ssize(run.inputs);
  // Where each block keeps only one tensor, it takes several together to save any.
  const std::string blocks = folded_name({names.begin(), names.end()});
  std::string text = call_for(it, most->first.first, blocks);
  if (saving <= 0 && text.starts_with("Wrap "))
    text.insert(std::string_view("Wrap ").size(), "groups of ");
  // A second pass updates running statistics twice, and TensorFlow's draws other random numbers.
  const bool is_same = !has_running_statistics && facts.is(Framework::kPyTorch);
  return Advice{text, saving, Bound::kEstimate, {}, is_same ? std::optional(false) : std::nullopt};
}

Offer smaller_batch(const Case& it) {
  const Facts& facts = it.facts;
  if (!facts.batch || *facts.batch == 1) return {};
  const int64_t batch = *facts.batch;
  // Accumulated gradients are there during the forward pass too.
  const int64_t fixed = facts.live + facts.request - it.claim.bytes() +
                        due_of(facts.select([](const Part& part) { return part.is_state(); }));
  const int64_t at_its_peak = static_cast<int64_t>(facts.oom.history.step_peak) -
                              (facts.live + facts.request - it.claim.bytes());
  const int64_t whole = std::max({it.claim.in_all(), at_its_peak, int64_t{1}});
  const double spare = 0.95 * static_cast<double>(facts.room) - static_cast<double>(fixed);
  // Backward's temporaries and the pool's holes grow with the batch too.
  const auto fitting = [&](int64_t bytes) {
    const double share = spare / (1.25 * static_cast<double>(std::max<int64_t>(bytes, 1)));
    return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(
        std::clamp(share * static_cast<double>(batch), 0.0, static_cast<double>(batch - 1)))));
  };
  const auto saving = [&](int64_t bytes, int64_t to) {
    return whole - scaled(bytes, static_cast<double>(to) / static_cast<double>(batch));
  };
  if (const int64_t to = fitting(whole); to >= 1) {
    // Only once the forward pass is over has all of it been seen, and the optimizer may be unknown.
    const bool is_seen =
        (facts.oom.request.phase == Phase::kBackward && facts.is(Framework::kPyTorch) &&
         (facts.step > 1 || facts.oom.optimizer == "SGD"));
    return Advice{batch_text(it, batch, to), saving(whole, to), Bound::kEstimate,
                  is_seen ? std::optional(true) : std::nullopt};
  }
  const Offer recomputed = checkpointing(it);
  if (!recomputed || recomputed->saving <= 0)
    return Advice{batch_text(it, batch, 1), saving(whole, 1)};
  const int64_t left = whole - std::min(whole, recomputed->saving.value_or(0));
  const int64_t to = std::max<int64_t>(fitting(left), 1);
  std::string also = recomputed->text;
  also[0] = static_cast<char>(std::tolower(also[0]));
  return Advice{fmt::format("{}; and {}", batch_text(it, batch, to), also), saving(left, to)};
}

}  // namespace whyoom::report
