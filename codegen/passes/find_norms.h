// Finds the norms that are better folded into the products that read them.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "codegen/graph/graph.h"

namespace ingot {

// (rows - mean) * scale, and then sums and products with vectors. All these nodes are repeated to the rows' shape.
struct Norm {
  NodeId rows = -1;
  std::optional<NodeId> mean = {};
  NodeId scale = -1;
  bool divides = false;
  std::vector<std::pair<ScalarOp, NodeId>> by_column = {};  // The last one first.
  std::vector<NodeId> reductions = {};
};

class NormFinder {
 public:
  // Folding a weight that is in `shared`, or has other readers, would store it twice.
  NormFinder(const Graph& graph, const std::set<std::string>& shared);

  // If the node is a product, the norm of its rows. Nothing unless that then needs no kernel for its own result.
  std::optional<Norm> foldable_before(NodeId id) const;

  // Whether every row of the node is the same, and known at compile time.
  bool is_fixed_row(NodeId id) const;
  bool is_root(NodeId id) const { return roots_.contains(id); }
  const std::vector<NodeId>& readers(NodeId id) const { return users_[id]; }
  std::optional<NodeId> only_reader(NodeId id) const;

 private:
  bool can_take_norm(NodeId id) const;
  bool owns_weight(NodeId product) const;
  bool is_only_multiplied(NodeId id, bool& has_sum) const;
  bool follows_product(NodeId id, int steps) const;
  bool is_by_row(NodeId id) const;
  bool find_reductions(NodeId id, int steps, Norm& norm) const;
  std::optional<NodeId> take_step(NodeId id, Norm& norm) const;

  const Graph& graph_;
  const std::set<std::string>& shared_;
  std::vector<bool> fixed_;
  std::vector<std::vector<NodeId>> users_;
  std::set<NodeId> roots_;
};

}  // namespace ingot
