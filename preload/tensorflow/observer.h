// Reads from one thread's Python stack where an operator is being made, and what it is for.
#pragma once

#include "preload/python/stack.h"
#include "preload/tensorflow/graphs.h"

namespace whyoom::tensorflow {

class Observer {
 public:
  struct Seen {
    Site site;
    bool has_optimizer = false;  // on the stack, whether or not it steps
    bool is_for_tape = false;
    std::array<uint64_t, 2> scopes{};  // hashes of those by which a tape may know it
    const void* model = nullptr;       // the outermost Keras layer that is being called
    uint32_t model_stack = 0;          // of that call
  };

  // Without the GIL these give the stack, and what the functions on it say by themselves.
  Seen eager_op(Graphs& graphs);
  Seen graph_node(Graphs& graphs, Graph graph, std::string_view name);

  // Remembers an operator, so that its gradient can be traced back to it. Tensors are eager
  // handles, or a graph's Python objects.
  using Tensors = std::span<const void* const>;
  void record_for_tape(const Seen& seen, std::string_view type, Tensors inputs, Tensors outputs);

 private:
  using Frames = std::span<const python::StackFrame>;

  // What the operator's maker knows before the stack is read.
  struct Maker {
    Sites& sites;
    Graphs& graphs;
    bool has_gil;
    Graph graph;  // zero for an eager operator
    std::string_view name;
    std::string_view scope;
  };

  struct Forward {
    Site site;
    uint32_t serial : 31;
    uint32_t is_ambiguous : 1;
  };

  Seen observe(const Maker& maker);
  std::string layer_in_scope(const Maker& maker, Frames frames, uint32_t stack);
  bool is_inner_scope(Frames frames, uint32_t stack, std::string_view part);
  std::optional<Site> forward_on_tape(const Maker& maker, python::Frame gradient);
  void describe_backward(const Maker& maker, Frames frames, Site& site);

  // AutoGraph's lines can be mapped back only with the GIL, and a reader remembers its frames.
  python::StackReader with_gil_;
  python::StackReader without_gil_;
  RecentMap<bool, 8 << 10> inner_scopes_;

  uint32_t serial_ = 0;
  RecentMap<Forward, 32 << 10> forwards_;  // by an operator's type and a tensor or scope of its
};

}  // namespace whyoom::tensorflow
