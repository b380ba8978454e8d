#include "codegen/graph/combine.h"

#include <cmath>

namespace ingot {
namespace {

constexpr int64_t kStretch = 1 << 13;

bool has_few_long_rows(Value x) {
  constexpr int64_t kLongRow = 1 << 18;
  constexpr int64_t kFewRows = 256;
  const int64_t width = example_value(x.shape().back(), x.graph->sizes);
  return width > kLongRow && example_value(element_count(x.shape()), x.graph->sizes) / width < kFewRows;
}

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

}  // namespace

Scalar identity_of(Combine combine, DType dtype) {
  if (combine != Combine::kMax && combine != Combine::kMin) return int64_t{combine == Combine::kProduct ? 1 : 0};
  if (is_float(dtype)) return combine == Combine::kMax ? -HUGE_VAL : HUGE_VAL;
  if (!is_signed(dtype)) return int64_t{combine == Combine::kMax ? 0 : UINT8_MAX};
  const int64_t highest = INT64_MAX >> (64 - info(dtype).bits);
  return combine == Combine::kMax ? -highest - 1 : highest;
}

Value reduce_last_in_stages(Combine combine, Value x) {
  if (!has_few_long_rows(x)) return reduce_last(combine, x);
  if (combine == Combine::kArgMax || combine == Combine::kArgMin) return position_of_extreme(combine, x);
  return reduce_last_in_stages(combine, reduce_last(combine, in_stretches(x, identity_of(combine, x.dtype()))));
}

}  // namespace ingot
