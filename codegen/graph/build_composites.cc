// Contractions and composites, and what each composite decomposes into.
#include <cmath>

#include "codegen/graph/build.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

Shape with_suffix(Shape shape, const Shape& suffix) {
  shape.insert(shape.end(), suffix.begin(), suffix.end());
  return shape;
}

Value softmax_by_parts(Value logits, bool empty_rows_are_zero) {
  const Value x = to_compute_type(logits);
  const Axes last = {x.rank() - 1};
  // Added directly: a row with no elements has no result, so it needs no check.
  const Shape rows = without_last(x.shape(), 1);
  Value peak = unsqueeze(add_node(*x.graph, op::Reduce{Combine::kMax}, {x}, x.dtype(), rows), rows.size());
  const Value all_masked = apply(ScalarOp::equal, {peak, constant_like(peak, -INFINITY)});
  if (empty_rows_are_zero) peak = where(all_masked, constant_like(peak, 0.0), peak);
  const Value weights = apply(ScalarOp::exp, {x - peak});
  Value scale = 1 / reduce(Combine::kSum, weights, last, true);
  if (empty_rows_are_zero) scale = where(all_masked, constant_like(scale, 0.0), scale);
  return apply(ScalarOp::mul, {weights, scale}, logits.dtype());
}

Value repeat_heads(Value x, Expr heads) {
  Shape shape = x.shape();
  shape[1] = heads;
  Index index = axis_variables(shape);
  if (heads != x.size(1)) index[1] = floor_div(index[1], floor_div(heads, x.size(1)));
  return view(x, shape, index);
}

Value attention_by_parts(Value node, const op::Attention& options, bool keeps_digits) {
  Graph& graph = *node.graph;
  const Value q = node.input(0);
  const auto of_batch = [&](Value x) {
    if (!options.has_slots) return x;
    const Shape own = {q.size(0), x.size(1), x.size(2), x.size(3)};
    op::Lookup lookup{axis_variables(own), {x.size(0)}};
    const Value slots =
        view(node.input(node->inputs.size() - 1), own, {std::exchange(lookup.index[0], lookup_variable(0, x.size(0)))});
    return gather(x, own, lookup, {slots});
  };
  const Value k = repeat_heads(of_batch(node.input(1)), q.size(1));
  const Value v = repeat_heads(of_batch(node.input(2)), q.size(1));
  const DType wide = compute_type(q.dtype());
  const Shape shape = {q.size(0), q.size(1), q.size(2), k.size(2)};
  Value scores = add_node(graph, op::Matmul{}, {q, k}, wide, shape) * formula(graph, wide, {}, options.scale);
  const Value hidden = constant_like(scores, -INFINITY);
  if (has_mask(node.node())) {
    const Value mask = node.input(3);
    scores = mask.dtype() == DType::kBool ? where(mask, scores, hidden) : scores + cast(mask, wide);
  }
  if (options.causal) {
    const Index at = axis_variables(shape);
    scores = where(formula(graph, DType::kBool, shape, at_least(at[2], at[3])), scores, hidden);
  }
  const bool zero_rows = options.masked_rows_are_zero && has_mask(node.node());
  const Value weights = cast(softmax_by_parts(scores, zero_rows), keeps_digits ? wide : v.dtype());
  return transpose(cast(matmul(weights, cast(transpose(v, 2, 3), weights.dtype())), node.dtype()), 1, 2);
}

// A matrix product whose left operand is a view of the input's windows.
Value conv_by_parts(Value node, const op::Conv& options) {
  const Value weight = node.input(1);
  const size_t spatial = options.stride.size();
  std::vector<Window> along;
  for (size_t i = 0; i < spatial; ++i) {
    along.push_back({weight.size(1 + i), node.size(1 + i), options.stride[i], options.padding[i], options.dilation[i]});
  }
  const Value patches = move_axis(windows(node.input(0), 1, along), spatial + 1, 2 * spatial + 1);
  const Expr pixels = element_count(without_last(node.shape(), 1));
  const Expr taps = element_count(Shape(weight.shape().begin() + 1, weight.shape().end() - 1));
  const Expr depth = taps * weight.shape().back();
  if (options.groups == 1) {
    const Value product = matmul(reshape(patches, {pixels, depth}), reshape(weight, {weight.size(0), depth}));
    return cast(reshape(product, node.shape()), node.dtype());
  }
  const Expr groups = options.groups;
  const Value grouped = permute(reshape(patches, {pixels, taps, groups, weight.shape().back()}), {2, 0, 1, 3});
  const Value filters = reshape(weight, {groups, floor_div(weight.size(0), groups), depth});
  const Value product = matmul(reshape(grouped, {groups, pixels, depth}), filters);
  return cast(reshape(transpose(product, 0, 1), node.shape()), node.dtype());
}

// Undoes the repetition of each key and value head for the query heads that share it.
Value distinct_heads(Value x) {
  const auto* seen = x->as<op::View>();
  const int64_t heads = x.size(1).constant().value_or(1);
  for (int64_t repeats = heads; seen != nullptr && repeats > 1; --repeats) {
    if (heads % repeats != 0) continue;
    const Value distinct = slice(x, 1, 0, heads / repeats, repeats);
    if (repeat_heads(distinct, heads) == x) return distinct;
  }
  return x;
}

bool is_causal_mask(Value mask) {
  const Index at = axis_variables(mask.shape());
  return mask.dtype() == DType::kBool && integer_formula(mask) == at_least(at[2], at[3]);
}

}  // namespace

Value matmul(Value a, Value b) {
  Graph& graph = *a.graph;
  require(a.dtype() == b.dtype(), "a matrix product of {} and {} needs one type", a.dtype(), b.dtype());
  const Shape batch = broadcast_shapes(graph, without_last(a.shape(), 2), without_last(b.shape(), 2));
  const Expr m = a.size(a.rank() - 2);
  const Expr n = b.size(b.rank() - 2);
  const Expr k = a.shape().back();
  graph.require_at_run_time(equal(k, b.shape().back()), "the inner sizes of a matrix product must be equal");
  if (k == 0) return constant(graph, a.dtype(), with_suffix(batch, {m, n}), 0.0);
  if (k == 1) return a * transpose(b, b.rank() - 2, b.rank() - 1);
  return add_node(graph, op::Matmul{},
                  {broadcast_to(a, with_suffix(batch, {m, k})), broadcast_to(b, with_suffix(batch, {n, k}))}, a.dtype(),
                  with_suffix(batch, {m, n}));
}

Value grouped_matmul(Value a, Value b, Value ends) {
  require(a.rank() == 2 && b.rank() == 3 && b.size(0).constant() > 0 && a.dtype() == b.dtype(),
          "it needs a matrix, and a fixed number of weights of the same type");
  return add_node(*a.graph, op::GroupedMatmul{},
                  {assume_shape(a, {a.size(0), b.size(2)}), b, assume_shape(cast(ends, DType::kI32), {b.size(0)})},
                  a.dtype(), {a.size(0), b.size(1)});
}

Value softmax(Value x, size_t axis) {
  if (x.rank() == 0) return reshape(softmax(reshape(x, {1}), 0), {});
  const Value rows = move_axis(x, axis, x.rank() - 1);
  return move_axis(add_node(*x.graph, op::Softmax{}, {rows}, x.dtype(), rows.shape()), x.rank() - 1, axis);
}

Value attention(Value q, Value k, Value v, std::optional<Value> mask, op::Attention options) {
  if (distinct_heads(k).size(1) == distinct_heads(v).size(1)) {
    k = distinct_heads(k);
    v = distinct_heads(v);
  }
  k = assume_shape(k, {q.size(0), k.size(1), k.size(2), q.size(3)});
  v = assume_shape(v, {q.size(0), k.size(1), k.size(2), v.size(3)});
  Values inputs = {q, k, v};
  if (mask) {
    Value full = broadcast_to(*mask, {q.size(0), q.size(1), q.size(2), k.size(2)});
    const bool hides_nothing = is_constant(full, full.dtype() == DType::kBool ? 1 : 0);
    options.causal |= is_causal_mask(full);
    if (!hides_nothing && !is_causal_mask(full)) inputs.push_back(full);
  }
  return add_node(*q.graph, options, inputs, q.dtype(), {q.size(0), q.size(2), q.size(1), v.size(3)});
}

Value conv(Value x, Value weight, const op::Conv& options) {
  Shape input_shape = x.shape();
  input_shape.back() = weight.shape().back() * options.groups;
  Shape shape = {x.size(0)};
  for (size_t i = 0; i < options.stride.size(); ++i) {
    const Expr slack = x.size(1 + i) + options.padding[i] + options.end_padding(i) -
                       (weight.size(1 + i) - 1) * options.dilation[i] - 1;
    x.graph->require_at_run_time(at_least(slack, 0), "a convolution's window must fit in its padded input");
    shape.push_back(floor_div(slack, options.stride[i]) + 1);
  }
  shape.push_back(weight.size(0));
  return add_node(*x.graph, options, {assume_shape(x, input_shape), weight}, x.dtype(), shape);
}

Value decompose(Value composite, bool keeps_digits) {
  if (const auto* options = composite->as<op::Attention>())
    return attention_by_parts(composite, *options, keeps_digits);
  if (const auto* options = composite->as<op::Conv>()) return conv_by_parts(composite, *options);
  ensure(composite->is<op::Softmax>(), "{} is not a composite", describe(composite->op));
  return softmax_by_parts(composite.input(0), false);
}

}  // namespace ingot
