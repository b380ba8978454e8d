#include "codegen/graph/math/reductions.h"

#include <algorithm>
#include <cmath>

#include "codegen/graph/combine.h"
#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"

namespace ingot {
namespace {

Value power_of(Value x, double exponent) { return apply(ScalarOp::pow, {x, constant_like(x, exponent)}); }

Value count_along(Value x, const Axes& axes) {
  Expr count = 1;
  for (const size_t axis : axes) count = count * x.size(axis);
  return number_like(x, count);
}

struct Moments {
  Value mean;
  Value squares;  // Of the distances from the mean.
};

Moments in_two_passes(Value x, const Axes& axes) {
  const Value centre = mean(x, axes, true);
  return {centre, sum((x - centre) * (x - centre), axes, true)};
}

// One pass over `first`, whose results are then pooled over the rest of the axes.
Moments in_one_pass(Value x, const Axes& first, const Axes& axes) {
  const Value total = sum(x, first, true);
  const Value squares = reduce(Combine::kSpread, x, first, true);
  const Value means = total / count_along(x, first);
  if (first == axes) return {means, squares};
  const Moments between = in_two_passes(means, axes);
  return {between.mean, sum(squares, axes, true) + between.squares * count_along(x, first)};
}

Moments moments(Value x, const Axes& axes) {
  if (const Axes outer = outer_axes(x, axes); !outer.empty()) return in_one_pass(x, outer, axes);
  if (has_plain_rows(x, axes) || axes != trailing_axes(axes.size(), x.rank())) return in_two_passes(x, axes);
  Shape rows = without_last(x.shape(), axes.size());
  const Expr width = element_count(Shape(x.shape().begin() + std::ssize(rows), x.shape().end()));
  for (int64_t stretch = 8192; stretch >= 256; stretch -= 8) {
    if (!provably_divisible(width, stretch)) continue;
    Shape split = rows;
    split.insert(split.end(), {floor_div(width, stretch), stretch});
    const Moments whole = in_one_pass(reshape(x, split), {rows.size() + 1}, {rows.size(), rows.size() + 1});
    rows.resize(x.rank(), 1);
    return {reshape(whole.mean, rows), reshape(whole.squares, rows)};
  }
  return in_two_passes(x, axes);
}

}  // namespace

Value sum(Value x, const Axes& axes, bool keep_axes) { return reduce(Combine::kSum, x, axes, keep_axes); }

Value mean(Value x, const Axes& axes, bool keep_axes) { return sum(x, axes, keep_axes) / count_along(x, axes); }

bool has_plain_rows(Value x, const Axes& axes) { return outer_axes(x, axes).empty() && !has_few_long_rows(x, axes); }

std::pair<Value, Value> variance_and_mean(Value x, const Axes& axes, double correction, bool keep_axes) {
  const auto [centre, squares] = moments(x, axes);
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (keep_axes || std::ranges::count(axes, axis) == 0) shape.push_back(centre.size(axis));
  }
  return {reshape(squares, shape) / clamp_below(count_along(x, axes) - correction, 0), reshape(centre, shape)};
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
