// Recognises the statistics of rows that norms are made of, however they are spelt.
#pragma once

#include <optional>

#include "codegen/graph/graph.h"

namespace ingot {

struct Moment {
  enum Kind : uint8_t { kSum, kSpread, kSquares } kind;
  NodeId rows;
};

// Whether the node is a view of all of its input's elements, in their order.
bool is_reshape(const Graph& graph, NodeId id);

// The node that has the same rows with the same values, before any widening or reshaping.
NodeId rows_beneath(const Graph& graph, NodeId id);

// What a Reduce finds, if it works in float32.
std::optional<Moment> moment_of(const Graph& graph, NodeId id);

// Where the node takes each row's mean from its elements, in float32: those rows.
std::optional<NodeId> centred_rows(const Graph& graph, NodeId id);

}  // namespace ingot
