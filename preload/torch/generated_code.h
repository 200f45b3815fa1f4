// Reads the code that torch.compile generates, for the graph nodes that each line computes.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace whyoom::torch {

using NodesByLine = std::map<int, std::vector<std::string>>;  // in the order of their graph

// A GraphModule's forward, which has a line for each node.
NodesByLine read_graph_code(std::string_view source);

// Inductor's, in which a comment before each kernel names the nodes of the user's graph. Empty for
// a backward, whose comments mix those with the names of another graph.
NodesByLine read_inductor_code(std::string_view source);

}  // namespace whyoom::torch
