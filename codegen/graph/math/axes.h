// Lists of axes, and the small views that line tensors up.
#pragma once

#include <functional>
#include <vector>

#include "codegen/graph/build.h"

namespace ingot {

// The position along one axis, as a tensor of the given shape.
Value positions(Graph& graph, const Shape& shape, size_t axis);
// A vector as a tensor that broadcasts along `axis` at the given rank.
Value along_axis(Value vector, size_t axis, size_t rank);
Value flattened(Value x);
Value at_least_vector(Value x);
Axes trailing_axes(size_t count, size_t rank);
Axes all_axes(Value x);
Axes all_axes_but(Value x, size_t kept);
// The powers of two up to the largest value of `size`, for what takes a step for each.
std::vector<int64_t> powers_of_two_within(Graph& graph, Expr size);

// Runs `body` on [batch, spatial..., channels]. x has its channels before its spatial axes, and may lack a batch.
Value channels_last(Value x, size_t spatial, const std::function<Value(Value)>& body);

}  // namespace ingot
