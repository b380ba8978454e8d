#include "codegen/graph/math/reductions.h"

#include <cmath>

#include "codegen/graph/math/elementwise.h"

namespace ingot {
namespace {

Value power_of(Value x, double exponent) { return apply(ScalarOp::pow, {x, constant_like(x, exponent)}); }

Value count_along(Value x, const Axes& axes) {
  Expr count = 1;
  for (const size_t axis : axes) count = count * x.size(axis);
  return number_like(x, count);
}

}  // namespace

Value sum(Value x, const Axes& axes, bool keep_axes) { return reduce(Combine::kSum, x, axes, keep_axes); }

Value mean(Value x, const Axes& axes, bool keep_axes) { return sum(x, axes, keep_axes) / count_along(x, axes); }

std::pair<Value, Value> variance_and_mean(Value x, const Axes& axes, double correction, bool keep_axes) {
  const Value centre = mean(x, axes, true);
  const Value squares = sum((x - centre) * (x - centre), axes, keep_axes);
  return {squares / clamp_below(count_along(x, axes) - correction, 0), reshape(centre, squares.shape())};
}

Value vector_norm(Value x, double order, const Axes& axes, bool keep_axes) {
  if (order == 0) return sum(cast(cast(x, DType::kBool), x.dtype()), axes, keep_axes);
  if (order == 1 || element_count(x.shape()) == 0) return sum(abs_of(x), axes, keep_axes);
  if (order == 2) return sqrt_of(sum(x * x, axes, keep_axes));
  if (std::isinf(order)) return reduce(order > 0 ? Combine::kMax : Combine::kMin, abs_of(x), axes, keep_axes);
  return power_of(sum(power_of(abs_of(x), order), axes, keep_axes), 1 / order);
}

Value log_sum_exp(Value x, const Axes& axes, bool keep_axes) {
  Value peak = reduce(Combine::kMax, x, axes, true);
  peak = where(is_infinite(peak), 0, peak);
  const Value total = sum(exp_of(x - peak), axes, keep_axes);
  return log_of(total) + reshape(peak, total.shape());
}

std::pair<Value, Value> log_sum_exp_parts(Value x, size_t axis) {
  const Value peak = reduce(Combine::kMax, x, {axis}, true);
  return {peak, log_of(sum(exp_of(x - peak), {axis}, true))};
}

}  // namespace ingot
