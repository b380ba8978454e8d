#include "codegen/graph/math/attention.h"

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

}  // namespace ingot
