// Elementwise work, such as a rotary embedding, in which each element depends on a pair along the last axis.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "codegen/graph/rewrite.h"

namespace ingot {

// An order of the last axis that makes partners neighbours.
struct Pairing {
  int64_t depth;
  int64_t half = 0;  // Each of the first `half` elements pairs with the one that far on. With 0, neighbours pair.

  // The element that comes to stand at `position`.
  Expr source(Expr position) const;
  bool operator==(const Pairing&) const = default;
};

// The work as a tree over its root's axis variables, with the last axis in the pairing's order.
struct PairTree {
  enum Kind : uint8_t { kOperation, kChoice, kOwn, kPartner, kTable };
  Kind kind;
  NodeId node;
  std::vector<PairTree> operands = {};
  // Where a leaf reads. For kOwn and kPartner that is the start of a run as long as the last axis.
  Expr offset = 0;
  // Where a leaf is needed, or where a choice takes its first operand.
  Expr condition = 1;

  void for_each_leaf(const std::function<void(const PairTree&)>& visit) const;
};

// Nothing unless some element reads its partner.
std::optional<std::pair<Pairing, PairTree>> find_pairs(const Graph& graph,
                                                       const std::vector<std::vector<NodeId>>& users, NodeId root);

// Computes the tree again, with its leaves as `leaf` gives them. `at` places the root's axes in `shape`.
Value build_tree(const Graph& source, Graph& target, const PairTree& tree, const Shape& shape, const Index& at,
                 const std::function<Value(const PairTree&)>& leaf);

// A matrix product of rows, or that plus its bias.
std::optional<NodeId> product_under(const Graph& graph, NodeId id);

}  // namespace ingot
