#pragma once

// Sizes that depend on data. A front end uses them like any other size, until `pad_to_bounds` takes them out.

#include <map>
#include <optional>
#include <string>

#include "codegen/graph/build.h"

namespace ingot {

// A size that has the value of an integer scalar. A run in which that lies outside `range` or past `bound` is reported.
Expr add_count(Value value, std::optional<Expr> bound, Range range = {0, Range::kUnbounded});

// Gives a count that has no bound one that the model implies.
void bound_count(Graph& graph, Expr size, Expr bound);

// The most that a size can be, in sizes that do not depend on data. `unbounded` is asked about each count that has no
// bound of its own.
using MissingBound = std::function<std::optional<Expr>(const CountedSize&)>;
std::optional<Expr> upper_bound(const Graph& graph, Expr size, const MissingBound& unbounded = {});

// The expression as a tensor of that shape, where some of its variables are tensors themselves.
Value value_of(Graph& graph, Expr e, const Shape& shape, const std::map<std::string, Value>& loaded);

// i64 zeros, whose computation reports the complaint to the caller wherever the condition fails.
Value checked_zero(Value holds, const std::string& complaint);

// Makes each run check that a boolean scalar holds.
void require_of_data(Value holds, const std::string& complaint);

}  // namespace ingot
