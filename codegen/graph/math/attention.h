// Attention on operands of any rank.
#pragma once

#include <optional>

#include "codegen/graph/build.h"

namespace ingot {

// One over the root of a query's width.
Expr default_scale(Value q);
// q[..., heads, queries, d], k, v and the mask broadcast to give `shape`, which is [..., heads, queries, d].
Value attend(Value q, Value k, Value v, std::optional<Value> mask, const op::Attention& options, const Shape& shape);

// Sequences that lie one after another in q, k and v [tokens, heads, d], as FlashAttention packs them.
struct PackedSequences {
  Value query_starts;  // One more than there are sequences.
  Value key_starts;
  std::optional<Value> key_counts;
  // How far a query sees to each side, if not negative. A sequence's last query stands at its last key.
  int64_t left = -1;
  int64_t right = -1;
};
Value attend_packed(Value q, Value k, Value v, const PackedSequences& sequences, Expr scale);

}  // namespace ingot
