#pragma once

// How a value's elements lie in memory. It guides choices, and never decides correctness.

#include <optional>
#include <vector>

#include "codegen/graph/graph.h"

namespace ingot {

// Whether the node is computed in an order that its readers do well to follow. An outer product suits any order.
bool has_own_layout(const Graph& graph, NodeId id);

// For each axis, the mean distance in memory between neighbours at the example's sizes; 0 where nothing moves.
std::vector<double> memory_strides(const Graph& graph, NodeId id);

// The axes from the outermost in memory to the innermost. Those along which nothing moves keep their places.
std::vector<size_t> in_memory_order(std::vector<size_t> axes, const std::vector<double>& strides);

// The order of all axes, if the node is a view of a computed tensor whose innermost axis it has moved outwards.
std::optional<std::vector<size_t>> transposed_order(const Graph& graph, NodeId id);

// Whether the node's neighbouring rows lie closer together than the neighbours within a row.
bool runs_down_columns(const Graph& graph, NodeId id);

std::vector<size_t> inverse_order(const std::vector<size_t>& order);

}  // namespace ingot
