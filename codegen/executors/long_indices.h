#pragma once

#include <set>
#include <vector>

#include "codegen/graph/graph.h"

namespace ingot {

// Each view multiplies the length of the index expressions beneath it, whatever elementwise work lies between. This
// follows those expressions from node to node, to find where a chain of views must pass through memory.
class IndexLengths {
 public:
  explicit IndexLengths(const Graph& graph) : graph_(graph), inlined_(graph.size()) {}

  // Takes the nodes in order. Gives true where the node is a view or a gather whose source has to be stored.
  bool add(NodeId id, const std::vector<bool>& realized);

 private:
  std::set<Expr> expressions_of(NodeId id, bool is_stored) const;

  const Graph& graph_;
  // The offsets, conditions and formulas that computing a node writes out, in its own axis variables.
  std::vector<std::set<Expr>> inlined_;
};

}  // namespace ingot
