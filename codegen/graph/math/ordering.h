// Sorting, and what follows from sorted order.
#pragma once

#include "codegen/graph/build.h"

namespace ingot {

// The sorted elements, and where each came from.
Values sorted_with_order(Value x, size_t axis, bool descending);
// The first k of those.
Values top_k(Value x, size_t axis, Expr k, bool largest);
// For each value, how many elements of the last axis of `sorted` are below it, or with `or_equal` not above it.
Value count_below(Value sorted, Value values, bool or_equal);
// The log of the running sum of exponentials.
Value running_log_sum(Value x, size_t axis);
// The [2, count] rows and columns on one side of a diagonal, row by row.
Value triangle_indices(Graph& graph, Expr rows, Expr columns, Expr offset, bool upper, Expr count);

}  // namespace ingot
