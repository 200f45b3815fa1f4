// The keys and values that attention keeps while it decodes.
#include <algorithm>
#include <set>

#include "report/diagnose/claim.h"
#include "report/model/folding.h"

namespace whyoom::report::causes {
namespace {

// Batch, heads, tokens and head size in some order, perhaps with the pair as a dimension too.
bool may_be_cache(const Part& part) {
  const size_t rank = rank_of(part.origin());
  return (rank == 4 || rank == 5) && part.is_data() && !part.birth.is_recorded &&
         is_op(part.origin(), {"cat", "zeros", "empty", "new_zeros", "zeros_like", "ConcatV2",
                               "Fill", "jit_broadcast_in_dim", "jit_concatenate"});
}

// By the name of a file or function, as a folder's may be anything.
bool is_named_cache(const Origin& origin) {
  return std::ranges::any_of(*origin.stack, [](const StackFrame& frame) {
    const std::string file = frame.file.value_or("");
    return frame.is_python && (contains(frame.function, "cache") || frame.function == "generate" ||
                               contains(file.substr(file.rfind('/') + 1), "cache"));
  });
}

// How many layers have this one's name but for a number, judged by the weights inside them.
int64_t layers_like(const Facts& facts, const Text& layer) {
  const std::string pattern = pattern_of(layer.value_or(""));
  std::set<std::string> found;
  for (const Part* part : facts.in(Use::kWeights)) {
    std::string name = part->origin().layer.value_or("");
    for (size_t end = 0; (end = name.rfind('.')) != std::string::npos;) {
      name.resize(end);
      if (layer && pattern_of(name) == pattern) found.insert(name);
    }
  }
  return std::ssize(found);
}

}  // namespace

Found keys_and_values(const Facts& facts) {
  const Parts parts = facts.select(may_be_cache);
  const Part* largest = largest_of(parts);
  if (largest == nullptr || count_of(parts) < 4 || facts.is_training()) return {};
  const Origin& origin = largest->origin();
  std::map<Text, std::set<uint32_t>> layers;  // the passes in which each made some
  for (const Part* part : parts) layers[part->origin().layer].insert(part->birth.pass);
  // A cache is replaced or filled in. What every call adds to is a pile.
  if (origin.layer && layers[origin.layer].size() > 3) return {};
  const bool grows_in_layers = is_op(origin, {"cat"}) && layers.size() > 1 &&
                               count_of(parts) >= 2 * std::ssize(layers) - 1 &&
                               facts.loop().pass > 2;
  const bool is_made_in_pairs = !origin.layer && !is_op(origin, {"cat"}) &&
                                extent_of(origin, -1) >= 16 && extent_of(origin, -1) <= 256 &&
                                extent_of(origin, -1) != extent_of(origin, -2) &&
                                facts.bytes_in(Use::kWeights) > 0;
  if (!grows_in_layers && !is_made_in_pairs && !is_named_cache(origin)) return {};
  // The first pass may not have reached every layer yet.
  const int64_t unreached =
      std::max<int64_t>(layers_like(facts, origin.layer) - std::ssize(layers), 0);
  return Claim{.parts = parts, .more = bytes_of(parts) / std::ssize(layers) * unreached};
}

// An engine gives its cache what its other needs leave of its share, so all of that is its doing.
Found engine_cache(const Facts& facts) {
  const Part* asked = facts.asked();
  if (facts.engine.name == Engine::Name::kNone || asked == nullptr) return {};
  const bool is_its_own = facts.oom.is_refusal || facts.is_from_log ||
                          engine_of(asked->origin()) != Engine::Name::kNone;
  if (is_its_own && !facts.oom.is_refusal &&
      (asked->is_state() || mentions(asked->origin(), {"load_model"})))
    return {};
  Claim claim{facts.select([&](const Part& part) {
    const bool is_engines =
        part.use == Use::kCache || engine_of(part.origin()) != Engine::Name::kNone;
    return is_engines ||
           (is_its_own && (part.is_request || (part.use == Use::kIdle && !facts.is_from_log)));
  })};
  if (is_its_own) claim.example = asked;
  return claim;
}

}  // namespace whyoom::report::causes
