// The ways in which a contraction reads an operand: each makes it a batch of matrices, of rows by depth.
#pragma once

#include <variant>

#include "codegen/graph/graph.h"

namespace ingot {
namespace operand {

// node[..., rows, depth].
struct Matrices {
  NodeId node;
};
// A row for each window of node[n, spatial..., channels]. The depth runs over taps, and within a tap over channels.
struct Windows {
  NodeId node;
  op::Conv geometry;
  Shape taps;
  Shape positions;
};
// node[rows, taps..., channels], with the depth of its Windows. Each group of either is a batch.
struct Filters {
  NodeId node;
  int64_t groups;
};

}  // namespace operand

using ContractionOperand = std::variant<operand::Matrices, operand::Windows, operand::Filters>;

inline NodeId node_of(const ContractionOperand& operand) {
  return std::visit([](const auto& read) { return read.node; }, operand);
}

}  // namespace ingot
