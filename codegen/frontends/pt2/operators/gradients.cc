// The backward operators that a model calls when it computes a gradient itself.
#include <numbers>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/indexing.h"

namespace ingot {
namespace {

Value wide(const Call& call, const char* name) { return to_compute_type(call.tensor(name)); }

Value softmax_gradient(const Call& call, bool of_logarithm) {
  call.ignore("input_dtype");
  const Value gradient = wide(call, "grad_output");
  const Value output = cast(call.tensor("output"), gradient.dtype());
  const Axes axis = call.axes("dim", output.rank());
  return of_logarithm ? gradient - exp_of(output) * sum(gradient, axis, true)
                      : output * (gradient - sum(gradient * output, axis, true));
}

// The gradients of the input, the weight and the bias. Those that the mask leaves out have no result to go to.
Values norm_gradients(const Call& call, bool centred) {
  call.ignore("output_mask");
  call.ignore("bias");
  const Value x = wide(call, "input");
  const Value gradient = call.operand("grad_out", x.dtype());
  const Axes inner = trailing_axes(call.sizes("normalized_shape").size(), x.rank());
  const Axes outer = trailing_axes(x.rank() - inner.size(), x.rank() - inner.size());
  Shape of_row = x.shape();
  for (const size_t axis : inner) of_row[axis] = 1;
  const Value scale = reshape(call.operand("rstd", x.dtype()), of_row);
  const Value normal = (centred ? x - reshape(call.operand("mean", x.dtype()), of_row) : x) * scale;
  const Value scaled = gradient * call.operand("weight", x.dtype(), 1);
  const Value direct = centred ? scaled - mean(scaled, inner, true) : scaled;
  return {(direct - normal * mean(scaled * normal, inner, true)) * scale, sum(gradient * normal, outer),
          sum(gradient, outer)};
}

Value nll_gradient(const Call& call) {
  constexpr int64_t kMean = 1;
  const Shape& shape = call.tensor("self").shape();
  const size_t axis = shape.size() > 1 ? 1 : 0;
  const Value given = call.operand("target", DType::kI64);
  const Value target = shape.size() > 1 ? unsqueeze(given, axis) : flattened(given);
  Value gradient = wide(call, "grad_output");
  if (gradient.rank() > 0) gradient = reshape(gradient, target.shape());
  const Value total_weight = call.operand("total_weight", gradient.dtype());
  if (call.integer("reduction") == kMean) gradient = gradient / total_weight;
  const Value ignored = is_equal(target, call.operand("ignore_index", DType::kI64));
  // Looking the class up also reports one that is out of range.
  const Value weights = broadcast_to(call.operand("weight", gradient.dtype(), 1), {shape[axis]});
  gradient = gradient * take_slices(weights, 0, where(ignored, 0, target));
  return where(both(is_equal(positions(call.graph(), shape, axis), target), logical_not(ignored)), -gradient, 0);
}

Value gelu_slope(Value x, bool approximate) {
  const double root = std::numbers::inv_sqrtpi * std::numbers::sqrt2;
  if (!approximate)
    return unary(ScalarOp::erfc, x / -std::numbers::sqrt2) * 0.5 + x * exp_of(x * x * -0.5) * (root / 2);
  const Value gate = unary(ScalarOp::sigmoid, x * (x * x * 0.044715 + 1) * (2 * root));
  return gate + x * gate * (1 - gate) * (x * x * (3 * 0.044715) + 1) * (2 * root);
}

}  // namespace

void add_gradient_operators(OperatorTable& table) {
  table.add("_softmax_backward_data", [](const Call& c) { return softmax_gradient(c, false); });
  table.add("_log_softmax_backward_data", [](const Call& c) { return softmax_gradient(c, true); });
  table.add_multiple("native_layer_norm_backward", [](const Call& c) { return norm_gradients(c, true); });
  table.add_multiple("_fused_rms_norm_backward", [](const Call& c) { return norm_gradients(c, false); });
  table.add("nll_loss_backward nll_loss2d_backward", nll_gradient);
  table.add("threshold_backward", [](const Call& c) {
    return where(is_at_most(operand(c, 1), c.operand("threshold", c.result_dtype())), 0, operand(c, 0));
  });
  table.add("sigmoid_backward",
            [](const Call& c) { return wide_self(c) * wide_operand(c, 1) * (1 - wide_operand(c, 1)); });
  table.add("tanh_backward",
            [](const Call& c) { return wide_self(c) * (1 - wide_operand(c, 1) * wide_operand(c, 1)); });
  table.add("silu_backward", [](const Call& c) {
    const Value gate = unary(ScalarOp::sigmoid, wide_operand(c, 1));
    return wide_self(c) * gate * (wide_operand(c, 1) * (1 - gate) + 1);
  });
  table.add("gelu_backward", [](const Call& c) {
    return wide_self(c) * gelu_slope(wide_operand(c, 1), c.text("approximate", "none") != "none");
  });
}

}  // namespace ingot
