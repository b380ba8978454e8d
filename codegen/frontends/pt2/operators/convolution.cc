// Convolution. It works channels-last, and shows PyTorch's layout through a view.
#include "codegen/frontends/pt2/operators/common.h"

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

Value convolution(const Call& call, bool transposed) {
  const Value weight = call.operand("weight", call.result_dtype());
  require(weight.rank() >= 3, "its weight has no window");
  const size_t spatial = weight.rank() - 2;
  const bool named_padding = call.overload == "padding";
  const op::Conv options{call.integers("stride", spatial, 1), call.integers(named_padding ? "" : "padding", spatial, 0),
                         call.integers("dilation", spatial, 1), call.integer("groups", 1)};
  const std::vector<int64_t> output_padding = call.integers("output_padding", spatial, 0);
  return channels_last(cast(call.self(), call.result_dtype()), spatial, [&](Value x) {
    const Value filters = move_axis(weight, 1, spatial + 1);
    const Value result = transposed ? transposed_conv(x, weight, options, output_padding)
                         : named_padding && call.text("padding") == "same" ? same_size_conv(x, filters, options)
                                                                           : conv(x, filters, options);
    return call.has("bias") ? result + call.operand("bias", result.dtype()) : result;
  });
}

}  // namespace

void add_convolution_operators(OperatorTable& table) {
  table.add("conv1d conv2d conv3d", [](const Call& c) { return convolution(c, false); });
  table.add("conv_transpose1d conv_transpose2d conv_transpose3d", [](const Call& c) { return convolution(c, true); });
  table.add("convolution _convolution", [](const Call& c) {
    for (const char* name : {"benchmark", "deterministic", "cudnn_enabled", "allow_tf32"}) c.ignore(name);
    return convolution(c, c.flag("transposed"));
  });
}

}  // namespace ingot
