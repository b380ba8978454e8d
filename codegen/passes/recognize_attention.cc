#include <algorithm>
#include <cmath>

#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"

namespace ingot {
namespace {

// The scores as scale * q . k, then masked.
struct Scores {
  Value product;
  double scale = 1;
  std::optional<Value> mask = {};
};

bool keeps_order(Value x) {
  const auto* seen = x->as<op::View>();
  return seen != nullptr && seen->valid == 1 && element_count(x.shape()) == element_count(x.input(0).shape()) &&
         provably_equal(flatten(seen->index, x.input(0).shape()), flatten(axis_variables(x.shape()), x.shape()));
}

Value without_reshapes_and_casts(Value x) {
  while (keeps_order(x) || (x->is<op::Cast>() && !x->as<op::Cast>()->bits_of && is_float(x.input(0).dtype())))
    x = x.input(0);
  return x;
}

std::optional<double> number(Value x) {
  return x->is<op::Constant>() ? std::optional(as_double(x->as<op::Constant>()->value)) : std::nullopt;
}

Value with_added_mask(const Scores& scores, Value addend) {
  if (!scores.mask) return addend;
  const Value earlier = reshape(*scores.mask, addend.shape());
  const Value wide = to_compute_type(addend);
  return earlier.dtype() == DType::kBool ? where(earlier, wide, constant_like(wide, -INFINITY))
                                         : to_compute_type(earlier) + wide;
}

std::optional<Scores> match_scores(Value x, int depth = 0) {
  constexpr int kLongestChain = 6;
  x = without_reshapes_and_casts(x);
  if (x->is<op::Matmul>()) return Scores{x};
  if (!x->is<op::Elementwise>() || depth == kLongestChain) return std::nullopt;
  const ScalarOp op = x->as<op::Elementwise>()->op;
  const size_t first = op == ScalarOp::where ? 1 : 0;
  for (size_t side = first; side < x->inputs.size() && x->inputs.size() > 1; ++side) {
    std::optional<Scores> scores = match_scores(x.input(side), depth + 1);
    if (!scores) continue;
    const Value other = x.input(2 * first + 1 - side);
    const std::optional<double> factor = number(other);
    if (op == ScalarOp::add) return Scores{scores->product, scores->scale, with_added_mask(*scores, other)};
    if (scores->mask || !factor) return std::nullopt;
    if (op == ScalarOp::mul) return Scores{scores->product, scores->scale * *factor};
    if (op == ScalarOp::div && side == 0) return Scores{scores->product, scores->scale / *factor};
    // A finite fill is not the same as adding it, unless it is so large that the score is lost in the sum.
    if (op != ScalarOp::where || *factor > -1e30) return std::nullopt;
    const Value visible = side == 1 ? x.input(0) : logical_not(x.input(0));
    const Value fill = constant(*x.graph, DType::kF32, {}, *factor);
    return Scores{scores->product, scores->scale,
                  std::isinf(*factor) ? visible : where(visible, constant_like(fill, 0.0), fill)};
  }
  return std::nullopt;
}

// Whether the condition is that all of a row of what is added to the scores is minus infinity.
bool tests_for_hidden_rows(Value condition, Value scores) {
  if (!scores->applies(ScalarOp::add) || scores.shape() != condition.shape()) return false;
  Value mask = scores.input(1);
  while (mask->is<op::View>()) mask = mask.input(0);
  if (mask.rank() == 0 || mask.rank() > scores.rank() || mask.shape().back() != scores.shape().back()) return false;
  const auto broadcasts = [](Expr own, Expr whole) { return own == 1 || own == whole; };
  if (!std::equal(mask.shape().rbegin(), mask.shape().rend(), scores.shape().rbegin(), broadcasts)) return false;
  const Value peak = cast(reduce(Combine::kMax, to_compute_type(mask), {mask.rank() - 1}, true), mask.dtype());
  const Value is_hidden = apply(ScalarOp::equal, {peak, constant_like(peak, -INFINITY)});
  return scores.input(1) == broadcast_to(mask, scores.shape()) && condition == broadcast_to(is_hidden, scores.shape());
}

// Decomposed attention zeroes the rows whose scores are all minus infinity: where(!any(scores != -inf), 0, weights),
// where(isnan(weights), 0, weights), or where(max(mask) == -inf, 0, weights).
std::optional<Value> without_empty_row_guard(Value x) {
  if (!x->applies(ScalarOp::where) || !is_constant(x.input(1), 0) || !x.input(2)->is<op::Softmax>())
    return std::nullopt;
  if (x.input(0) == apply(ScalarOp::not_equal, {x.input(2), x.input(2)})) return x.input(2);
  const Value scores = x.input(2).input(0);
  if (tests_for_hidden_rows(x.input(0), without_reshapes_and_casts(scores))) return x.input(2);
  const Value finite = logical_not(apply(ScalarOp::equal, {scores, constant_like(scores, -INFINITY)}));
  const Value empty = broadcast_to(logical_not(reduce(Combine::kSum, finite, {scores.rank() - 1}, true)), x.shape());
  return empty == x.input(0) ? std::optional(x.input(2)) : std::nullopt;
}

// Some exporters scale the queries and the keys, in place of the scores.
Value without_factor(Value x, double& scale) {
  if (x->is<op::View>()) return rebuild(*x.graph, x.node(), {without_factor(x.input(0), scale)});
  if (!x->applies(ScalarOp::mul) || x.input(0).dtype() != x.dtype()) return x;
  const double factor = number(x.input(1)).value_or(0);
  if (!(factor > 0 && factor < 1)) return x;
  scale *= factor;
  return x.input(0);
}

std::optional<Value> match_attention(Value result) {
  const Value guarded = without_reshapes_and_casts(result.input(0));
  const std::optional<Value> unguarded = without_empty_row_guard(guarded);
  const Value weights = unguarded.value_or(guarded);
  if (!weights->is<op::Softmax>() || weights.rank() < 2 || result.dtype() == DType::kF64) return std::nullopt;
  const std::optional<Scores> scores = match_scores(weights.input(0));
  if (!scores) return std::nullopt;

  Shape full = weights.shape();
  if (full.size() != 4) {
    const Shape leading(full.begin(), full.end() - 2);
    full = {element_count(leading), 1, full[leading.size()], full.back()};
  }
  const auto is_scores_shaped = [&](const Shape& shape) {
    return shape.back() == full[3] && shape[shape.size() - 2] == full[2] && element_count(shape) == element_count(full);
  };
  const Value q = scores->product.input(0);
  if (!is_scores_shaped(scores->product.shape()) || !is_scores_shaped(result.input(0).shape()) ||
      wider(q.dtype(), result.dtype()) != result.dtype())
    return std::nullopt;
  const auto by_head = [&](Value x) {
    return reshape(cast(x, result.dtype()), {full[0], full[1], x.size(x.rank() - 2), x.shape().back()});
  };
  double scale = scores->scale;
  const Values operands = {without_factor(q, scale), without_factor(scores->product.input(1), scale)};
  const Value fused = attention(by_head(operands[0]), by_head(operands[1]), transpose(by_head(result.input(1)), 2, 3),
                                scores->mask ? std::optional(reshape(*scores->mask, full)) : std::nullopt,
                                {Expr::real(scale), false, unguarded.has_value()});
  return reshape(transpose(fused, 1, 2), result.shape());
}

}  // namespace

Graph recognize_attention(const Graph& graph) {
  return Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) {
    return graph[id].is<op::Matmul>() ? match_attention(rewriter.kept(id)) : std::nullopt;
  });
}

}  // namespace ingot
