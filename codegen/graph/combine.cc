#include "codegen/graph/combine.h"
#include "codegen/graph/layout.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace ingot {
namespace {

constexpr int64_t kStretch = 1 << 13;

int64_t example_count(Value x, const Axes& axes) {
  int64_t count = 1;
  for (const size_t axis : axes) count *= example_value(x.size(axis), x.graph->sizes);
  return count;
}

Axes without(Axes axes, const Axes& dropped) {
  std::erase_if(axes, [&](size_t axis) { return std::ranges::count(dropped, axis) > 0; });
  return axes;
}

Axes other_axes(Value x, const Axes& axes) {
  Axes all(x.rank());
  std::iota(all.begin(), all.end(), 0);
  return without(all, axes);
}

Value reduce_last_in_stages(Combine combine, Value x);

// The last axis as [stretches, kStretch].
Value in_stretches(Value x, Scalar fill) {
  const Expr width = x.shape().back();
  return windows(x, x.rank() - 1, {{kStretch, ceil_div(width, kStretch), kStretch}}, fill);
}

Value position_of_extreme(Combine combine, Value x) {
  const Combine extreme = combine == Combine::kArgMax ? Combine::kMax : Combine::kMin;
  const Value stretches = in_stretches(x, identity_of(extreme, x.dtype()));
  const Value within = reduce_last(combine, stretches);
  const Value winner = reduce_last_in_stages(combine, reduce_last(extreme, stretches));
  op::Lookup lookup{axis_variables(winner.shape()), {within.shape().back()}};
  lookup.index.push_back(lookup_variable(0, lookup.bounds[0]));
  return winner * kStretch + gather(within, winner.shape(), lookup, {winner});
}

Value reduce_last_in_stages(Combine combine, Value x) {
  // The kernel for columns splits long ones by itself.
  if (combine == Combine::kSpread || !has_few_long_rows(x, {x.rank() - 1}) || runs_down_columns(*x.graph, x.id))
    return reduce_last(combine, x);
  if (combine == Combine::kArgMax || combine == Combine::kArgMin) return position_of_extreme(combine, x);
  return reduce_last_in_stages(combine, reduce_last(combine, in_stretches(x, identity_of(combine, x.dtype()))));
}

}  // namespace

Scalar identity_of(Combine combine, DType dtype) {
  if (combine != Combine::kMax && combine != Combine::kMin) return int64_t{combine == Combine::kProduct ? 1 : 0};
  if (is_float(dtype)) return combine == Combine::kMax ? -HUGE_VAL : HUGE_VAL;
  if (!is_signed(dtype))
    return static_cast<int64_t>(combine == Combine::kMax ? 0 : UINT64_MAX >> (64 - info(dtype).bits));
  const int64_t highest = INT64_MAX >> (64 - info(dtype).bits);
  return combine == Combine::kMax ? -highest - 1 : highest;
}

bool has_few_long_rows(Value x, const Axes& axes) {
  constexpr int64_t kLongRow = 1 << 18;
  constexpr int64_t kFewRows = 256;
  return example_count(x, axes) > kLongRow && example_count(x, other_axes(x, axes)) < kFewRows;
}

Axes outer_axes(Value x, const Axes& axes) {
  constexpr int64_t kLongRun = 128;
  constexpr int64_t kFewestOuter = 8;
  const std::vector<double> strides = memory_strides(*x.graph, x.id);
  double nearest = HUGE_VAL;
  for (const size_t axis : other_axes(x, axes))
    nearest = strides[axis] > 0 ? std::min(nearest, strides[axis]) : nearest;
  Axes outer = axes;
  std::erase_if(outer, [&](size_t axis) { return strides[axis] <= nearest; });
  const int64_t run = example_count(x, without(axes, outer));
  if (outer.empty() || run >= kLongRun || example_count(x, outer) < kFewestOuter) return {};
  return run == 1 ? axes : outer;
}

Value reduce(Combine combine, Value x, const Axes& axes, bool keep_axes) {
  const bool gives_position = combine == Combine::kArgMax || combine == Combine::kArgMin;
  const Axes outer = outer_axes(x, axes);
  if (!gives_position && combine != Combine::kSpread && !outer.empty() && outer != axes)
    return reduce(combine, reduce(combine, x, outer, true), axes, keep_axes);
  const std::vector<double> strides = memory_strides(*x.graph, x.id);
  const Axes kept = other_axes(x, axes);
  const Axes reduced = other_axes(x, kept);
  // Only work that is not read along its rows gains from a result in memory's order.
  const Axes rows = transposed_order(*x.graph, x.id) || !outer.empty() ? in_memory_order(kept, strides) : kept;
  Axes order = rows;
  Shape flat;
  Axes back;
  for (const size_t axis : rows) flat.push_back(x.size(axis));
  for (const size_t axis : kept) back.push_back(std::ranges::find(rows, axis) - rows.begin());
  flat.emplace_back(1);
  Shape with_axes = x.shape();
  for (const size_t axis : gives_position ? reduced : in_memory_order(reduced, strides)) {
    order.push_back(axis);
    flat.back() = flat.back() * std::exchange(with_axes[axis], 1);
  }
  const Value result = permute(reduce_last_in_stages(combine, reshape(permute(x, order), flat)), back);
  return keep_axes ? reshape(result, with_axes) : result;
}

}  // namespace ingot
