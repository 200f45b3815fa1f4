// The nodes that the job has built, and the way back to them from the names under which they run.
#pragma once

#include <optional>
#include <unordered_map>

#include "preload/tensorflow/names.h"
#include "preload/tensorflow/recent_map.h"
#include "preload/tensorflow/sites.h"

namespace whyoom::tensorflow {

// A graph's serial number. Zero is none.
using Graph = uint32_t;

class Graphs {
 public:
  Sites& sites() { return sites_; }

  Graph graph_at(const void* handle);
  void forget_handle(const void* handle);
  void add_node(Graph graph, std::string_view name, std::string_view type, const Site& site);
  void add_callee(Graph graph, std::string_view node, std::string_view function);
  // For a function's name, or a session's address.
  void add_name(uint64_t key, Graph graph);
  Graph named(uint64_t key);
  static uint64_t function_key(std::string_view name) { return key_of(0, name); }

  // Whether an optimizer steps in it, or in a function that it calls.
  bool has_optimizer(Graph graph);

  // By the name that it was built with.
  std::optional<Site> node(Graph graph, std::string_view name);
  // The same, or else the last node of that name in any graph.
  std::optional<Site> latest_node(Graph graph, std::string_view name);

  // By the name that it has once `graph` is inlined and optimized. With no graph, it is found only
  // if every node of that name has the same site.
  std::optional<Site> running_node(Graph graph, std::string_view name, std::string_view type);
  // The function that a running node calls, if it calls just one.
  Graph callee_of(Graph graph, std::string_view name);

  // What a name says by itself.
  Site site_from_name(std::string_view name);
  // The site of something inside a function, seen from outside the call.
  Site inside(const Site& call, Site inner);

 private:
  struct Node {
    Site site;
    uint16_t type;  // a hash
    bool is_call;   // of a function, whose names do not repeat the scope as a loop body's do
    bool is_ambiguous;
  };
  struct Found {
    Site site;
    uint64_t key;
  };
  struct Summary {
    bool has_optimizer = false;
    std::vector<uint64_t> calls;  // keys of nodes
  };

  std::optional<Found> search(Graph graph, std::span<const std::string_view> parts, int depth);
  std::optional<Found> search_callees(Graph graph, std::span<const std::string_view> parts,
                                      uint16_t type);
  std::optional<Found> search_running(Graph graph, std::string_view name, std::string_view type);

  Sites sites_;
  std::mutex mutex_;  // taken before that of the sites
  Graph last_graph_ = 0;
  journal::FlatMap<Graph> by_handle_;
  RecentMap<Graph, 32 << 10> by_name_;
  RecentMap<Node, 128 << 10> nodes_;  // by graph and name, and under graph zero by name alone
  RecentMap<std::array<Graph, 2>, 32 << 10> callees_;  // by node
  std::unordered_map<Graph, Summary> summaries_;
  RecentMap<std::optional<Site>, 16 << 10> running_;
};

}  // namespace whyoom::tensorflow
