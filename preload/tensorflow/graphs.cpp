#include "preload/tensorflow/graphs.h"

#include <algorithm>

namespace whyoom::tensorflow {
namespace {

using journal::Phase;
using journal::Role;
using Path = std::span<const std::string_view>;

constexpr Graph kAnyGraph = 0;
constexpr Graph kMostSummaries = 16 << 10;

uint16_t type_hash(std::string_view type) { return static_cast<uint16_t>(key_of(0, type)); }

}  // namespace

Graph Graphs::graph_at(const void* handle) {
  const std::lock_guard lock(mutex_);
  const auto key = reinterpret_cast<uintptr_t>(handle);
  if (const Graph* known = by_handle_.find(key)) return *known;
  by_handle_.put(key, ++last_graph_);
  summaries_.erase(last_graph_ - kMostSummaries);
  return last_graph_;
}

void Graphs::forget_handle(const void* handle) {
  const std::lock_guard lock(mutex_);
  by_handle_.erase(reinterpret_cast<uintptr_t>(handle));
}

void Graphs::add_node(Graph graph, std::string_view name, std::string_view type, const Site& site) {
  const std::lock_guard lock(mutex_);
  Node node{site, type_hash(type), type.ends_with("PartitionedCall") || type.starts_with("__"),
            false};
  nodes_.put(key_of(graph, name), node);
  const Node* namesake = nodes_.find(key_of(kAnyGraph, name));
  node.is_ambiguous =
      namesake != nullptr && (namesake->is_ambiguous || namesake->site.stack != site.stack);
  nodes_.put(key_of(kAnyGraph, name), node);
  if (site.phase == Phase::kOptimizer) summaries_[graph].has_optimizer = true;
}

void Graphs::add_callee(Graph graph, std::string_view node, std::string_view function) {
  const std::lock_guard lock(mutex_);
  const Graph* callee = by_name_.find(function_key(function));
  if (callee == nullptr) return;
  const uint64_t key = key_of(graph, node);
  Summary& summary = summaries_[graph];
  if (auto* known = callees_.find(key)) {
    (*known)[1] = *callee;
  } else {
    callees_.put(key, {*callee, 0});
    summary.calls.push_back(key);
  }
  const auto inner = summaries_.find(*callee);
  summary.has_optimizer |= inner != summaries_.end() && inner->second.has_optimizer;
}

void Graphs::add_name(uint64_t key, Graph graph) {
  const std::lock_guard lock(mutex_);
  by_name_.put(key, graph);
}

Graph Graphs::named(uint64_t key) {
  const std::lock_guard lock(mutex_);
  const Graph* graph = by_name_.find(key);
  return graph != nullptr ? *graph : 0;
}

bool Graphs::has_optimizer(Graph graph) {
  const std::lock_guard lock(mutex_);
  const auto summary = summaries_.find(graph);
  return summary != summaries_.end() && summary->second.has_optimizer;
}

std::optional<Site> Graphs::node(Graph graph, std::string_view name) {
  const std::lock_guard lock(mutex_);
  const Node* found = nodes_.find(key_of(graph, name));
  return found != nullptr ? std::optional(found->site) : std::nullopt;
}

std::optional<Site> Graphs::latest_node(Graph graph, std::string_view name) {
  const auto own = node(graph, name);
  return own ? own : node(kAnyGraph, name);
}

Site Graphs::inside(const Site& call, Site inner) {
  if (!inner.has_user_line && (call.has_user_line || inner.stack == 0)) {
    inner.stack = call.stack;
    inner.has_user_line = call.has_user_line;
  }
  if (inner.makes_variable()) return inner;
  if (call.layer != 0) {
    const std::string_view parts[] = {sites_.text_of(call.layer), sites_.text_of(inner.layer)};
    inner.layer = sites_.text(joined(parts));
  }
  if (call.phase > inner.phase || call.makes_variable()) {
    inner.role = call.role;
    inner.phase = call.phase;
  }
  return inner;
}

Site Graphs::site_from_name(std::string_view name) {
  const std::string plain = without_rewrites(name);
  const auto forward = forward_node_of(plain);
  Site site;
  site.layer = sites_.text(layer_of(forward && !forward->empty()
                                        ? Parts(forward->begin(), forward->end() - 1)
                                        : parts_of(scope_of(plain))));
  if (is_gradient(plain)) {
    site.role = Role::kGradient;
    site.phase = Phase::kBackward;
  } else if (site.layer != 0) {
    site.role = Role::kActivation;
    site.phase = Phase::kForward;
  }
  return site;
}

// An inlined node has its caller's name in front, and for a loop or a branch two more parts.
std::optional<Graphs::Found> Graphs::search(Graph graph, Path parts, int depth) {
  constexpr int kDeepest = 32;
  const uint64_t whole = key_of(graph, joined(parts));
  if (const Node* exact = nodes_.find(whole)) return Found{exact->site, whole};
  for (size_t length = 1; length < parts.size() && depth < kDeepest; ++length) {
    const uint64_t key = key_of(graph, joined(parts.first(length)));
    const auto* callees = callees_.find(key);
    const Node* call = callees != nullptr ? nodes_.find(key) : nullptr;
    if (call == nullptr) continue;
    Path rest = parts.subspan(length);
    if (rest.size() > 2 && without_number(rest[1]).empty()) rest = rest.subspan(2);
    for (const Graph callee : *callees) {
      auto found = callee != 0 ? search(callee, rest, depth + 1) : std::nullopt;
      if (found && call->is_call) found->site = inside(call->site, found->site);
      if (found) return found;
    }
  }
  return std::nullopt;
}

// A function that was not inlined runs with its own names, which others may share.
std::optional<Graphs::Found> Graphs::search_callees(Graph graph, Path parts, uint16_t type) {
  constexpr size_t kMostGraphs = 256;
  std::vector<std::pair<Graph, Site>> reached{{graph, {}}};
  std::optional<Found> best;
  for (size_t next = 0; next < reached.size(); ++next) {
    const auto [current, around] = reached[next];
    if (auto found = search(current, parts, 0)) {
      found->site = inside(around, found->site);
      if (nodes_.find(found->key)->type == type) return found;
      if (!best) best = found;  // an optimizer may have changed its type
    }
    const auto summary = summaries_.find(current);
    if (summary == summaries_.end()) continue;
    for (const uint64_t key : summary->second.calls) {
      const Node* call = nodes_.find(key);
      const auto* callees = callees_.find(key);
      if (call == nullptr || callees == nullptr) continue;
      for (const Graph callee : *callees) {
        const bool is_new =
            std::ranges::find(reached, callee, &std::pair<Graph, Site>::first) == reached.end();
        if (callee == 0 || !is_new || reached.size() == kMostGraphs) continue;
        reached.emplace_back(callee, call->is_call ? inside(around, call->site) : around);
      }
    }
  }
  return best;
}

std::optional<Graphs::Found> Graphs::search_running(Graph graph, std::string_view name,
                                                    std::string_view type) {
  if (auto found = search_callees(graph, parts_of(name), type_hash(type))) return found;
  const std::string plain = without_rewrites(name);
  const Parts parts = parts_of(plain);
  if (auto found = search_callees(graph, parts, type_hash(type))) return found;
  // A node that a rewrite adds is named after the one that it serves.
  return parts.size() > 1 ? search_callees(graph, Path(parts).first(parts.size() - 1), 0)
                          : std::nullopt;
}

std::optional<Site> Graphs::running_node(Graph graph, std::string_view name,
                                         std::string_view type) {
  const std::lock_guard lock(mutex_);
  if (graph == kAnyGraph) {
    const Node* only = nodes_.find(key_of(kAnyGraph, without_rewrites(name)));
    return only != nullptr && !only->is_ambiguous && only->type == type_hash(type)
               ? std::optional(only->site)
               : std::nullopt;
  }
  const uint64_t key = key_of(key_of(graph, name), type);
  if (const auto* known = running_.find(key)) return *known;
  const auto found = search_running(graph, name, type);
  const auto site = found ? std::optional(found->site) : std::nullopt;
  running_.put(key, site);
  return site;
}

Graph Graphs::callee_of(Graph graph, std::string_view name) {
  const std::lock_guard lock(mutex_);
  const auto found = search_callees(graph, parts_of(name), 0);
  const auto* callees = found ? callees_.find(found->key) : nullptr;
  return callees != nullptr && (*callees)[1] == 0 ? (*callees)[0] : 0;
}

}  // namespace whyoom::tensorflow
