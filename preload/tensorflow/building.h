// Follows one thread as it puts an operator together. TensorFlow drops the GIL for the calls that
// begin and end one, so the stack is read at an input or an attribute in between.
#pragma once

#include "preload/tensorflow/observer.h"

namespace whyoom::tensorflow {

class Building {
 public:
  struct EagerOp {
    Observer::Seen seen;
    std::vector<const void*> inputs;  // only if a tape records it
  };

  Observer& observer() { return observer_; }

  void add_inputs(Graphs& graphs, const void* op, Observer::Tensors handles);
  EagerOp finish_op(Graphs& graphs, const void* op);

  void begin_node(const void* description, Graph graph, std::string_view type,
                  std::string_view name);
  // Adds the node to its graph, unless that has been done. Returns whether an optimizer is at work.
  bool observe_node(Graphs& graphs, const void* description);
  // With a serialized AttrValue.
  void add_attribute(Graphs& graphs, const void* description, std::string_view value);

 private:
  Observer observer_;

  const void* op_ = nullptr;
  python::Position op_position_;
  EagerOp eager_;

  const void* description_ = nullptr;
  Graph graph_ = 0;
  std::string type_;
  std::string name_;
  bool is_observed_ = false;
};

}  // namespace whyoom::tensorflow
