#include "codegen/graph/math/convolution.h"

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

}  // namespace

// A transposed convolution is a plain one over the spread input, with the window flipped and the channels swapped.
Value transposed_conv(Value x, Value weight, op::Conv options, const std::vector<int64_t>& output_padding) {
  const size_t spatial = options.stride.size();
  const Expr in_group = floor_div(weight.size(0), options.groups);
  const Expr out_group = weight.size(1);
  Shape shape = {out_group * options.groups};
  shape.insert(shape.end(), weight.shape().begin() + 2, weight.shape().end());
  shape.push_back(in_group);
  const Index at = axis_variables(shape);
  Index index = {floor_div(at[0], out_group) * in_group + at.back(), mod(at[0], out_group)};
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
