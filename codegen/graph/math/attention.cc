#include "codegen/graph/math/attention.h"
#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/ordering.h"
#include "codegen/support/error.h"

#include <algorithm>

namespace ingot {
namespace {

// Gives q, k, v or a mask the axes [batch, heads, rows, columns].
Value with_four_axes(Value x, const Shape& leading) {
  while (x.rank() < 3) x = unsqueeze(x, 0);
  Shape full = leading;
  full.insert(full.end(), x.shape().end() - 3, x.shape().end());
  Shape four = {element_count(leading)};
  four.insert(four.end(), x.shape().end() - 3, x.shape().end());
  return reshape(broadcast_to(x, full), four);
}

Value with_heads(Value x, Expr heads) {
  return x.size(1) == 1 ? broadcast_to(x, {x.size(0), heads, x.size(2), x.size(3)}) : x;
}

}  // namespace

Expr default_scale(Value q) { return call("divide", {1, call("sqrt", {q.size(q.rank() - 1)})}); }

Value attend(Value q, Value k, Value v, std::optional<Value> mask, const op::Attention& options, const Shape& shape) {
  const Shape leading = without_last(shape, std::min<size_t>(3, shape.size()));
  q = with_heads(with_four_axes(q, leading), shape.size() > 2 ? shape[shape.size() - 3] : 1);
  k = with_four_axes(k, leading);
  v = with_four_axes(v, leading);
  if (mask) mask = with_four_axes(*mask, leading);
  return reshape(transpose(attention(q, with_heads(k, v.size(1)), with_heads(v, k.size(1)), mask, options), 1, 2),
                 shape);
}

Value attend_packed(Value q, Value k, Value v, const PackedSequences& sequences, Expr scale) {
  require(q.rank() == 3 && k.rank() == 3 && v.rank() == 3, "packed queries, keys and values need three axes");
  Graph& graph = *q.graph;
  const Expr count = sequences.query_starts.size(0) - 1;
  const auto from = [&](Value starts, int first) {
    return slice(cast(assume_shape(starts, {count + 1}), DType::kI64), 0, first, count);
  };
  const Value query = positions(graph, {q.size(0)}, 0);
  const Value sequence =
      smaller(count_below(from(sequences.query_starts, 1), query, true), number_like(query, count - 1));
  const auto own = [&](Value of_sequence) { return take_slices(of_sequence, 0, sequence); };
  Value first = own(from(sequences.key_starts, 0));
  Value end =
      sequences.key_counts ? first + own(cast(*sequences.key_counts, DType::kI64)) : own(from(sequences.key_starts, 1));
  const Value place = end - (own(from(sequences.query_starts, 1)) - query);
  if (sequences.left >= 0) first = larger(first, place - static_cast<double>(sequences.left));
  if (sequences.right >= 0) end = smaller(end, place + static_cast<double>(sequences.right + 1));
  const Shape rows = {1, q.size(1), q.size(0)};
  const auto for_heads = [&](Value key) {
    return broadcast_to(cast(clamp_below(smaller(key, number_like(key, k.size(0))), 0), DType::kI32), rows);
  };
  first = for_heads(first);
  end = for_heads(end);
  const Value key = cast(positions(graph, {k.size(0)}, 0), DType::kI32);
  const Value mask = both(is_at_most(unsqueeze(first, 3), key), is_less(key, unsqueeze(end, 3)));
  const auto by_head = [](Value x) { return unsqueeze(transpose(x, 0, 1), 0); };
  const Value mixed =
      add_node(graph, op::Attention{.scale = scale, .has_spans = true},
               {by_head(q), by_head(k), by_head(v), mask, first, end}, q.dtype(), {1, q.size(0), q.size(1), v.size(2)});
  return pick(mixed, 0, 0);
}

}  // namespace ingot
