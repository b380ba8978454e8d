#include "codegen/graph/math/convolution.h"

#include <algorithm>
#include "codegen/support/error.h"

namespace ingot {
namespace {

// Pads the spatial axes with zeros, after spreading the elements `spread` apart.
Value spread_and_pad(Value x, const std::vector<int64_t>& spread, const std::vector<Expr>& before,
                     const std::vector<Expr>& after) {
  Shape shape = x.shape();
  for (size_t i = 0; i < spread.size(); ++i) shape[1 + i] = (shape[1 + i] - 1) * spread[i] + 1 + before[i] + after[i];
  Index index = axis_variables(shape);
  Expr valid = 1;
  for (size_t i = 0; i < spread.size(); ++i) {
    const Expr at = index[1 + i] - before[i];
    index[1 + i] = floor_div(at, spread[i]);
    valid = valid * at_least(at, 0) * less(index[1 + i], x.size(1 + i)) * equal(mod(at, spread[i]), 0);
  }
  return view(x, shape, index, valid);
}

// Results that lie a stride apart use the same taps. Each such phase becomes a set of output channels of one plain
// convolution, so no zeros are spread between the pixels.
Value transposed_by_phases(Value x, Value weight, const op::Conv& options, const std::vector<int64_t>& output_padding) {
  const size_t spatial = options.stride.size();
  const Expr width = weight.size(1);
  const Shape phases = to_shape(options.stride);
  const Shape by_phase = {options.groups, element_count(phases), width};
  op::Conv plain{std::vector<int64_t>(spatial, 1), {}, std::vector<int64_t>(spatial, 1), options.groups};
  Shape filters = {element_count(by_phase)};
  Shape shape = {x.size(0)};
  std::vector<int64_t> shifts;
  for (size_t i = 0; i < spatial; ++i) {
    const int64_t stride = options.stride[i];
    const int64_t reach = (weight.size(2 + i).constant().value_or(1) - 1) * options.dilation[i];
    const int64_t past_last = reach + output_padding[i] - options.padding[i];
    const int64_t skipped = std::min(options.padding[i], reach) / stride;
    filters.emplace_back(reach / stride + 1);
    plain.padding.push_back(reach / stride - skipped);
    plain.more_padding.push_back(std::max(past_last / stride, skipped) - plain.padding[i]);
    shifts.push_back(options.padding[i] - skipped * stride);
    shape.push_back((x.size(1 + i) - 1) * stride + past_last - options.padding[i] + 1);
  }
  filters.push_back(floor_div(weight.size(0), options.groups));
  shape.push_back(width * options.groups);

  const Index of_filter = axis_variables(filters);
  const Index filter = unflatten(of_filter[0], by_phase);
  const Index at = axis_variables(shape);
  Index in_weight = {filter[0] * filters.back() + of_filter.back(), filter[2]};
  Expr has_tap = 1;
  Index in_result = {at[0]};
  Index phase;
  for (size_t i = 0; i < spatial; ++i) {
    const Expr distance = (filters[1 + i] - 1 - of_filter[1 + i]) * phases[i] + unflatten(filter[1], phases)[i];
    in_weight.push_back(floor_div(distance, options.dilation[i]));
    has_tap = has_tap * equal(mod(distance, options.dilation[i]), 0) * less(in_weight.back(), weight.size(2 + i));
    in_result.push_back(floor_div(at[1 + i] + shifts[i], phases[i]));
    phase.push_back(mod(at[1 + i] + shifts[i], phases[i]));
  }
  const Expr group = floor_div(at.back(), width);
  in_result.push_back(flatten({group, flatten(phase, phases), mod(at.back(), width)}, by_phase));
  return view(conv(x, view(weight, filters, in_weight, has_tap), plain), shape, in_result);
}

}  // namespace

Value transposed_conv(Value x, Value weight, op::Conv options, const std::vector<int64_t>& output_padding) {
  const size_t spatial = options.stride.size();
  const bool spreads = std::ranges::any_of(options.stride, [](int64_t stride) { return stride > 1; });
  if (spreads && static_sizes(weight.shape())) return transposed_by_phases(x, weight, options, output_padding);

  // It is a plain one over the spread input, with the window flipped.
  Shape shape = {weight.size(1) * options.groups};
  shape.insert(shape.end(), weight.shape().begin() + 2, weight.shape().end());
  shape.push_back(floor_div(weight.size(0), options.groups));
  const Index at = axis_variables(shape);
  Index index = {floor_div(at[0], weight.size(1)) * shape.back() + at.back(), mod(at[0], weight.size(1))};
  std::vector<Expr> before;
  std::vector<Expr> after;
  for (size_t i = 0; i < spatial; ++i) {
    index.push_back(shape[1 + i] - 1 - at[1 + i]);
    before.push_back((shape[1 + i] - 1) * options.dilation[i] - options.padding[i]);
    after.push_back(before.back() + output_padding[i]);
  }
  const Value spread = spread_and_pad(x, options.stride, before, after);
  options.stride.assign(spatial, 1);
  options.padding.assign(spatial, 0);
  return conv(spread, view(weight, shape, index), options);
}

Value same_size_conv(Value x, Value filters, op::Conv options) {
  const size_t spatial = options.stride.size();
  std::vector<Expr> extra;
  for (size_t i = 0; i < spatial; ++i) {
    const int64_t total = (filters.size(1 + i).constant().value_or(0) - 1) * options.dilation[i];
    require(total >= 0, "\"same\" padding needs a window of fixed size");
    options.padding[i] = total / 2;
    extra.emplace_back(total % 2);
  }
  return conv(spread_and_pad(x, std::vector<int64_t>(spatial, 1), std::vector<Expr>(spatial, 0), extra), filters,
              options);
}

}  // namespace ingot
