#include "codegen/graph/math/random.h"

#include <cmath>
#include <numbers>

#include "codegen/graph/control.h"
#include "codegen/graph/counts.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/ordering.h"
#include "codegen/graph/math/reductions.h"

namespace ingot {

namespace {

int significant_bits(DType dtype) {
  if (is_half(dtype)) return dtype == DType::kF16 ? 11 : 8;
  return dtype == DType::kF64 ? 53 : 24;
}

Value low_bits(Value bits, int count) {
  return apply(ScalarOp::bit_and, {bits, constant_like(bits, static_cast<int64_t>((uint64_t{1} << count) - 1))});
}

// In (0, 1): the middles of equal intervals.
Value open_uniform(Graph& graph, DType dtype, const Shape& shape) {
  const int bits = significant_bits(compute_type(dtype)) - 1;
  return (cast(low_bits(random_bits(graph, shape), bits), compute_type(dtype)) + 0.5) * std::ldexp(1, -bits);
}

}  // namespace

Value random_uniform(Graph& graph, DType dtype, const Shape& shape) {
  const int bits = significant_bits(dtype);
  return cast(low_bits(random_bits(graph, shape), bits), compute_type(dtype)) * std::ldexp(1, -bits);
}

// Box and Muller's method.
Value random_normal(Graph& graph, DType dtype, const Shape& shape) {
  const Value radius = sqrt_of(random_exponential(graph, dtype, shape) * 2);
  return radius * unary(ScalarOp::cos, open_uniform(graph, dtype, shape) * (2 * std::numbers::pi));
}

Value random_exponential(Graph& graph, DType dtype, const Shape& shape) {
  return -log_of(open_uniform(graph, dtype, shape));
}

Value random_integers(Value low, Value end, const Shape& shape) {
  const Value bits = low_bits(random_bits(*low.graph, shape), 63);
  return low + apply(ScalarOp::remainder, {bits, end - low});
}

Value random_choices(Value weights, Expr count, bool with_replacement) {
  Graph& graph = *weights.graph;
  graph.current_origin.precision = Origin::kFloat;
  weights = to_compute_type(weights);
  const size_t last = weights.rank() - 1;
  const Value total = sum(where(is_less(weights, 0), NAN, weights), {last}, true);
  const Value is_positive = is_less(0, total);
  const Value is_valid = both(is_positive, is_finite(total));
  const Value zero = checked_zero(is_valid, "multinomial needs finite weights that are not negative, and not all zero");
  if (with_replacement && count != 1) {
    const Value ends = scan(Combine::kSum, cast(weights, DType::kF64), last);
    Shape shape = weights.shape();
    shape[last] = count;
    const Value shares = open_uniform(graph, DType::kF64, shape);
    return count_below(ends, shares * slice(ends, last, weights.size(last) - 1, 1), false) + zero;
  }
  // A race, in which each place arrives at the rate of its weight.
  const Value speeds = weights / random_exponential(graph, weights.dtype(), weights.shape());
  return (count == 1 ? reduce(Combine::kArgMax, speeds, {last}, true) : top_k(speeds, last, count, true)[1]) + zero;
}

}  // namespace ingot
