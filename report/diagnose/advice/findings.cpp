#include "report/diagnose/advice/findings.h"

#include <algorithm>

#include "report/diagnose/advice/engine.h"
#include "report/diagnose/advice/holders.h"
#include "report/model/user_line.h"

namespace whyoom::report {
namespace {

std::string shape_of(const Origin& origin) {
  return origin.shape ? shape_text(*origin.shape) : "an unknown shape";
}

const Pool& pool_of(const Facts& facts, const Claim& claim) {
  return *std::ranges::find(facts.oom.moment.pools, claim.example->pool, &Pool::place);
}

std::string pool_taken(const Facts& facts, const Pool& pool) {
  return fmt::format("{} {} {}{}", name_of(pool.framework),
                     facts.is_from_log ? "may take" : "has taken",
                     amount(facts, pool.reserved.value_or(0)),
                     facts.is_from_log ? "" : ", and uses " + size_text(pool.used.value_or(0)));
}

std::string other_ranks(const Facts& facts, const Claim& claim) {
  std::vector<int> ranks;
  for (const Neighbour& one : facts.oom.moment.neighbours) {
    if (one.rank) ranks.push_back(*one.rank);
  }
  std::ranges::sort(ranks);
  return fmt::format(
      "Rank {} of this job also {} GPU {}, {} {}{}.", ranks_text(ranks),
      ranks.size() == 1 ? "uses" : "use", facts.oom.moment.gpu.value_or(0),
      facts.is_from_log ? "where other processes hold" : "with", amount(facts, claim.bytes()),
      facts.is_from_log ? "" : fmt::format(", though it can see {} GPUs", facts.device_count));
}

std::string strangers(const Facts& facts, const Claim& claim) {
  const Moment& moment = facts.oom.moment;
  const std::string held = amount(facts, claim.bytes());
  const auto largest =
      std::ranges::find_if(moment.neighbours, [](const Neighbour& one) { return !one.rank; });
  if (largest == moment.neighbours.end())
    return fmt::format("{}, is in use but not by this job's pool: probably another process.", held);
  const std::string who =
      fmt::format("pid {}{}", largest->pid, largest->name ? " (" + *largest->name + ")" : "");
  return moment.neighbour_count == 1
             ? fmt::format("Another process, {}, holds {}.", who, held)
             : fmt::format("Other processes hold {}; the largest is {}.", held, who);
}

std::string rate_of(const Claim& claim) {
  const Growth growth = claim.growth.value_or(Growth());
  return fmt::format("{} more each {} since step {}", size_text(growth.each),
                     growth.is_by_step ? "step" : "call of the model", growth.first_step);
}

std::string lines_of(const Facts& facts, const Claim& claim) {
  const std::string line = line_of(facts, claim.origin());
  int64_t own = 0;
  for (const Part* part : claim.parts)
    own += line_of(facts, part->origin()) == line ? part->bytes() : 0;
  return own < scaled(bytes_of(claim.parts), 0.95) ? line + " and other lines" : line;
}

std::string state(const Facts& facts, const Claim& claim) {
  const Part* asked = facts.asked();
  const bool is_loading = asked != nullptr && asked->use == Use::kWeights;
  if (facts.is_from_log) {
    return is_loading
               ? "It failed while the model was being built or moved to the GPU."
               : "It failed in the optimizer, whose state is as large as the weights or more.";
  }
  if (is_loading) {
    return fmt::format("The weights do not fit: {} so far, and the model was still being loaded.",
                       amount(facts, claim.bytes()));
  }
  const std::pair<Use, std::string> kinds[] = {
      {Use::kWeights, "weights"},
      {Use::kGradients, "gradients"},
      {Use::kBuckets, "buckets"},
      {Use::kOptimizer, facts.oom.optimizer.value_or("optimizer")}};
  std::vector<std::string> terms;
  for (const auto& [use, name] : kinds) {
    int64_t bytes = 0;
    for (const Part* part : claim.parts) bytes += part->use == use ? part->bytes() + part->due : 0;
    bytes = scaled(bytes, claim.portion);
    if (bytes * 100 >= claim.in_all()) terms.push_back(name + " " + size_text(bytes));
  }
  if (terms.size() == 1 && claim.example->use == Use::kWeights)
    return fmt::format("The weights take {}.", amount(facts, claim.in_all()));
  return fmt::format("The model's state {} {}: {}.",
                     claim.due() * 100 >= claim.in_all() ? "will take" : "takes",
                     amount(facts, claim.in_all()), fmt::join(terms, " + "));
}

std::string activations(const Facts& facts, const Claim& claim) {
  const char* which =
      facts.is_from_log && !facts.oom.request.origin.program
          ? "Tensors of about the request's size, probably activations,"
      : facts.is_tuning
          ? "Activations, and buffers of their size on which kernels were being tried,"
      : facts.is_training() ? "Activations kept for backward"
                            : "Activations";
  const bool is_early = claim.due() * 5 >= claim.bytes();
  return fmt::format(
      "{} need {}{}.", which, amount(facts, claim.bytes()),
      is_early ? fmt::format(", so far: about {} in all", size_text(claim.in_all())) : "");
}

}  // namespace

std::string amount(const Facts& facts, int64_t bytes) {
  if (facts.whole <= 0) return size_text(bytes);
  const bool is_card = facts.whole == facts.ledger().capacity && facts.oom.moment.gpu &&
                       !(facts.is_from_log && facts.whole == facts.ledger().limit);
  return fmt::format("{}, {:.0f}% of the {}", size_text(bytes),
                     100.0 * static_cast<double>(bytes) / static_cast<double>(facts.whole),
                     is_card ? "card" : "pool's limit");
}

std::string line_of(const Facts& facts, const Origin& origin) {
  return facts.lines.of(origin).place;
}

std::string where(const Facts& facts, const Origin& origin) {
  if (!origin.layer) return line_of(facts, origin);
  return layer_text(origin.model, *origin.layer,
                    has_several_models(facts.oom.moment, origin.model)) +
         " at " + place_of(user_frame(*origin.stack));
}

std::string finding_of(const Facts& facts, const Claim& claim) {
  const Origin& origin = claim.origin();
  const std::string held = amount(facts, claim.bytes());
  const std::string line = line_of(facts, origin);
  const Holding* holding = holding_for(facts, claim);
  const std::string holder = holding != nullptr ? holding->path : "One tensor";
  const std::string inside = holding != nullptr ? " in " + holder : "";
  const std::string_view framework = name_of(facts.framework);
  const std::string free = size_text(facts.ledger().free.value_or(0));
  const Growth growth = claim.growth.value_or(Growth());
  switch (claim.sign) {
    case Sign::kOtherRanks:
      return other_ranks(facts, claim);
    case Sign::kStrangers:
      return strangers(facts, claim);
    case Sign::kSecondPool:
      return fmt::format("{}, so {} has no room.", pool_taken(facts, pool_of(facts, claim)),
                         framework);
    case Sign::kPreallocated:
      return pool_taken(facts, pool_of(facts, claim)) + ". The request came from outside its pool.";
    case Sign::kBehindTheCache:
      if (facts.is_from_log)
        return "A library found no room on the card outside the framework's pool.";
      return fmt::format("{} needs memory outside PyTorch's pool, which keeps {} idle.",
                         facts.oom.request.origin.library.value_or(
                             facts.oom.request.call ? "The driver" : "Other code"),
                         size_text(claim.bytes()));
    case Sign::kForeignBlocks:
      return fmt::format("This process holds {}, outside {}'s pool{}.", held, framework,
                         origin.library ? ", most of it for " + *origin.library : "");
    case Sign::kChosenCap:
    case Sign::kDefaultCap:
      if (facts.pool && !facts.pool->limit) {
        return fmt::format(
            "PyTorch refused {} while the card had {} free, so its pool is capped: it holds {}.",
            size_text(facts.request), free, size_text(claim.figure));
      }
      return fmt::format("{}'s pool is capped at {}{} while the card has {} free.", framework,
                         size_text(claim.figure),
                         claim.sign == Sign::kDefaultCap ? " by default," : "", free);
    case Sign::kUnreleased:
      return fmt::format(
          "PyTorch kept {}, in blocks that hold nothing. It does so while a CUDA graph is "
          "captured, and for a graph's own pool.",
          held);
    case Sign::kHoles:
      return fmt::format(
          "The pool's idle part is {}, in pieces between live tensors. {} fits {}.", held,
          facts.idle < facts.request ? "With the free memory that is enough, but none" : "None",
          size_text(facts.request));
    case Sign::kGarbage:
      return fmt::format(
          "Objects that nothing uses any more refer to one another, and keep {}, until Python "
          "collects them.",
          held);
    case Sign::kUnbrokenGraph:
      return fmt::format(
          "{} keeps the graph of {} calls of the model, with no backward between them: {}.", holder,
          claim.figure, held);
    case Sign::kFailedCall:
      if (holding != nullptr)
        return fmt::format("{} keeps an earlier exception, and the calls in its traceback hold {}.",
                           holder, held);
      return fmt::format(
          "An earlier call of the model ran out of memory, and its tensors still hold {}, as from "
          "{}.",
          held, where(facts, origin));
    case Sign::kUnusedGraph:
      return fmt::format("Autograd keeps {}, for backward, though {}.", held,
                         claim.figure == 0
                             ? "the model is in eval mode"
                             : fmt::format("{} forward calls have had none", claim.figure));
    case Sign::kPilingGraphs:
      if (holding != nullptr)
        return fmt::format("{} keeps the graphs of earlier {}, {}: {}.", holder,
                           growth.is_by_step ? "steps" : "calls", held, rate_of(claim));
      return fmt::format("Graphs of earlier {} hold {}: {}, as from {}.",
                         growth.is_by_step ? "steps" : "calls", held, rate_of(claim),
                         where(facts, origin));
    case Sign::kLastGraph:
      if (holding != nullptr)
        return fmt::format("{} keeps the graph of an earlier step: {}.", holder, held);
      return fmt::format("The graph of an earlier step still holds {}, as from {}.", held,
                         where(facts, origin));
    case Sign::kEngineCache:
      return engine_finding(facts, claim);
    case Sign::kNotThePools:
      return fmt::format(
          "{}, is outside the pool: CUDA's context and libraries, or another process such as the "
          "desktop.",
          amount(facts, claim.bytes()));
    case Sign::kKeysAndValues:
      return fmt::format("The cache of keys and values is {}: {} tensors like {}{}.", held,
                         count_of(claim.parts), shape_of(origin),
                         claim.more != 0
                             ? fmt::format(". With every layer it is {}", size_text(claim.in_all()))
                             : ", from " + line);
    case Sign::kEarlierModels:
      return fmt::format("{} earlier {}{} made at {} still {} {}.", claim.figure,
                         claim.figure == 1 ? "model" : "models", inside, line,
                         claim.figure == 1 ? "holds" : "hold", held);
    case Sign::kPilingTensors:
      return fmt::format("Tensors made at {} pile up{}: {}, now {}.", lines_of(facts, claim),
                         inside, rate_of(claim), held);
    case Sign::kGrowingTensor:
      return fmt::format("A tensor that {} keeps concatenating has grown to {}, and takes {}.",
                         line, shape_of(origin), held);
    case Sign::kUnfreedLine:
      return fmt::format("{} allocations made at {} are held at once: {}.", count_of(claim.parts),
                         line, held);
    case Sign::kCheckpoint:
      if (facts.is_from_log) return "It failed while torch.load put a checkpoint on the GPU.";
      return fmt::format("A checkpoint{} from {} holds {}.", inside, line, held);
    case Sign::kCopiedData:
      if (facts.is_from_log)
        return "The request was to copy one host array to the GPU whole, as when a data set is "
               "passed as an array.";
      return fmt::format("Data {} {}, copied to the GPU at {}, takes {}.",
                         count_of(claim.parts) > 10
                             ? fmt::format("in {} pieces like", count_of(claim.parts))
                             : "of shape",
                         shape_of(origin), line, held);
    case Sign::kStoredResults:
      return fmt::format(
          "Tensors made at {} in steps {} to {} are kept on the GPU: {}. They have stopped "
          "growing.",
          lines_of(facts, claim), growth.first_step, growth.last_step, held);
    case Sign::kUpcast:
      return fmt::format("{}{} casts the weights to float32, which adds {}.",
                         mentions(origin, {"prepare_model_for_kbit_training"})
                             ? "prepare_model_for_kbit_training at "
                             : "",
                         place_of(user_frame(*origin.stack)), amount(facts, claim.in_all()));
    case Sign::kUndonated:
      return fmt::format("{} makes a new state while the old one is live: a second {}.",
                         facts.oom.request.origin.op.value_or("The step"),
                         amount(facts, claim.figure));
    case Sign::kScratch:
      if (facts.is_from_log) return "No convolution algorithm found room for its scratch space.";
      return fmt::format("Scratch space for {} in {} takes {}.", origin.op.value_or("an operator"),
                         where(facts, origin), held);
    case Sign::kOutlier:
      if (claim.figure != 0) {
        return fmt::format(
            "{} needs {} this time, where no step before needed over {}: its input is probably far "
            "larger.",
            facts.oom.request.origin.op.value_or("The step"), size_text(facts.live + facts.request),
            size_text(claim.figure));
      }
      return fmt::format("Step {} has an input of {}. The largest in the {} steps before was {}.",
                         facts.step, shape_text(facts.oom.input.value_or(Shape())),
                         facts.loop().steps_with_input,
                         shape_text(facts.oom.largest_input.value_or(Shape())));
    case Sign::kHugeRequest:
      return fmt::format("One {} alone needs {}.",
                         origin.shape ? "tensor of shape " + shape_of(origin) : "request",
                         amount(facts, claim.example->group->largest_bytes));
    case Sign::kLogits:
      return fmt::format("The output of {}, with its loss, needs {}: {}.", where(facts, origin),
                         held, shape_of(origin));
    case Sign::kLargeLayer:
      return fmt::format("{} alone needs {}, {} times the next: {}.", where(facts, origin), held,
                         claim.figure, shape_of(origin));
    case Sign::kTrainedState:
    case Sign::kBareWeights:
      return state(facts, claim);
    case Sign::kActivations:
      return activations(facts, claim);
  }
  return {};
}

}  // namespace whyoom::report
