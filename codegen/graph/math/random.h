// Random tensors. Each call draws afresh from the runner's generator.
#pragma once

#include "codegen/graph/build.h"

namespace ingot {

// In [0, 1), also once it is stored in that type.
Value random_uniform(Graph& graph, DType dtype, const Shape& shape);
Value random_normal(Graph& graph, DType dtype, const Shape& shape);
// Never zero.
Value random_exponential(Graph& graph, DType dtype, const Shape& shape);
// In [low, end).
Value random_integers(Value low, Value end, const Shape& shape);
// Places along the last axis, in proportion to their weights.
Value random_choices(Value weights, Expr count, bool with_replacement);

}  // namespace ingot
