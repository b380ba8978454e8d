#include "codegen/frontends/onnx/operators/common.h"

#include <cmath>

#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/attention.h"

namespace ingot::onnx {

Value split_heads(Value x, Expr heads) {
  require(x.rank() == 3 && heads.range().low > 0, "it needs [batch, length, features], and a number of heads");
  return transpose(reshape(x, {x.size(0), x.size(1), heads, floor_div(x.size(2), heads)}), 1, 2);
}

Value join_heads(Value x) { return reshape(transpose(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)}); }

Value rotated(Value x, Value cosines, Value sines, bool interleaved) {
  const Expr pairs = cosines.size(2);
  const Value wide = to_compute_type(x);
  const Value first = slice(wide, 3, 0, pairs, interleaved ? 2 : 1);
  const Value second = slice(wide, 3, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
  const Value c = unsqueeze(cast(cosines, wide.dtype()), 1);
  const Value s = unsqueeze(cast(sines, wide.dtype()), 1);
  const size_t axis = interleaved ? 4 : 3;
  const Values straight = {first * c, second * c};
  const Value turned =
      concat({unsqueeze(straight[0] - second * s, axis), unsqueeze(straight[1] + first * s, axis)}, axis);
  x.graph->require_at_run_time(at_least(x.size(3), 2 * pairs), "a head must be as wide as its rotation");
  const Value joined = reshape(cast(turned, x.dtype()), {x.size(0), x.size(1), x.size(2), 2 * pairs});
  return concat({joined, slice(x, 3, 2 * pairs, x.size(3) - 2 * pairs)}, 3);
}

void AttentionTerms::restrict_to(Value allowed) { visible = visible ? both(*visible, allowed) : allowed; }

Values attend_in_stages(Value q, Value k, Value v, const AttentionTerms& terms) {
  require(q.rank() == 4 && k.rank() == 4 && v.rank() == 4, "its queries, keys and values differ in rank");
  require(provably_divisible(q.size(1), k.size(1)), "its query heads must be a multiple of its key heads");
  const Expr scale = terms.scale != 0 ? Expr::real(terms.scale) : default_scale(q);
  const auto for_each_head = [&](Value x) {
    return to_compute_type(repeat_each(x, 1, floor_div(q.size(1), k.size(1))));
  };
  const Value product = matmul(to_compute_type(q), for_each_head(k));
  const Value scaled = product * formula(*q.graph, product.dtype(), {}, scale);
  const Value capped = terms.soft_cap > 0 ? unary(ScalarOp::tanh, scaled / terms.soft_cap) * terms.soft_cap : scaled;
  Value masked = terms.bias ? capped + cast(*terms.bias, capped.dtype()) : capped;
  if (terms.visible) masked = where(*terms.visible, masked, -HUGE_VAL);
  const Value sees_nothing = is_equal(reduce(Combine::kMax, masked, {3}, true), -HUGE_VAL);
  const Value weights = where(sees_nothing, 0, softmax(masked, 3));
  std::optional<Value> mask = terms.visible;
  if (terms.bias) mask = terms.visible ? where(*terms.visible, *terms.bias, -HUGE_VAL) : *terms.bias;
  const Value mixed = terms.soft_cap > 0 ? matmul(weights, transpose(for_each_head(v), 2, 3))
                                         : transpose(attention(q, k, cast(v, q.dtype()), mask, {scale}), 1, 2);
  Values stages = {mixed, scaled, capped, masked, weights};
  for (Value& stage : stages) stage = cast(stage, q.dtype());
  return stages;
}

}  // namespace ingot::onnx
