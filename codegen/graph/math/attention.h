// Attention on operands of any rank.
#pragma once

#include <optional>

#include "codegen/graph/build.h"

namespace ingot {

// One over the root of a query's width.
Expr default_scale(Value q);
// q[..., heads, queries, d], k, v and the mask broadcast to give `shape`, which is [..., heads, queries, d].
Value attend(Value q, Value k, Value v, std::optional<Value> mask, const op::Attention& options, const Shape& shape);

}  // namespace ingot
