#include <cmath>
#include <numbers>

#include "codegen/frontends/pt2/operators/common.h"

namespace ingot {
namespace {

Value sigmoid(Value x) { return unary(ScalarOp::sigmoid, x); }
Value hard_sigmoid(Value x) { return clamp_above(clamp_below(x + 3, 0), 6) / 6; }
Value where_positive(Value x, Value if_positive, Value otherwise) {
  return where(is_less(0, x), if_positive, otherwise);
}

Value softplus(Value x, double beta, double threshold) {
  const Value smooth = unary(ScalarOp::log1p, exp_of(x * beta)) / beta;
  return where(is_less(threshold, x * beta), x, smooth);
}

Value gelu(const Call& call) {
  const Value x = call.self();
  if (call.text("approximate", "none") == "none") return unary(ScalarOp::gelu, x);
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  const double scale = 2 * std::sqrt(2 / std::numbers::pi);
  return x * sigmoid(x * (x * x * (0.044715 * scale) + scale));
}

Value elu(Value x, double alpha, double scale, double input_scale) {
  return where_positive(x, x * scale, unary(ScalarOp::expm1, x * input_scale) * (alpha * scale));
}

Value glu(const Call& call) {
  const Value x = call.self();
  const size_t axis = call.axis("dim", x.rank(), -1);
  const Expr half = floor_div(x.size(axis), 2);
  return slice(x, axis, 0, half) * sigmoid(slice(x, axis, half, half));
}

Value prelu(const Call& call) {
  const Value x = call.self();
  const Value weight = operand(call, 1);
  return where_positive(x, x, x * (x.rank() >= 2 ? along_axis(weight, 1, x.rank()) : reshape(weight, {})));
}

Value randomized_relu(const Call& call) {
  call.ignore("noise");
  require(!call.flag("training"), kTrainingMode);
  return where_positive(call.self(), call.self(),
                        call.self() * ((call.real("lower", 1.0 / 8) + call.real("upper", 1.0 / 3)) / 2));
}

Value shrink(const Call& call, bool soft) {
  const Value x = call.self();
  const Value margin = call.operand("lambd", x.dtype(), 0.5);
  return where(is_at_most(abs_of(x), margin), 0, soft ? x - apply(ScalarOp::copysign, {margin, x}) : x);
}

}  // namespace

void add_activation_operators(OperatorTable& table) {
  table.add("relu", [](const Call& c) { return clamp_below(c.self(), 0); });
  table.add("relu6", [](const Call& c) { return clamp_above(clamp_below(c.self(), 0), 6); });
  table.add("hardtanh", [](const Call& c) {
    return smaller(larger(c.self(), c.operand("min_val", c.result_dtype(), -1)),
                   c.operand("max_val", c.result_dtype(), 1));
  });
  table.add("leaky_relu", [](const Call& c) {
    return where_positive(c.self(), c.self(), c.self() * c.real("negative_slope", 0.01));
  });
  table.add("prelu", prelu);
  table.add("gelu", gelu);
  table.add("silu", [](const Call& c) { return c.self() * sigmoid(c.self()); });
  table.add("mish", [](const Call& c) { return c.self() * unary(ScalarOp::tanh, softplus(c.self(), 1, 20)); });
  table.add("softplus", [](const Call& c) { return softplus(c.self(), c.real("beta", 1), c.real("threshold", 20)); });
  table.add("hardsigmoid", [](const Call& c) { return hard_sigmoid(c.self()); });
  table.add("hardswish", [](const Call& c) { return c.self() * hard_sigmoid(c.self()); });
  table.add("elu", [](const Call& c) {
    return elu(c.self(), c.real("alpha", 1), c.real("scale", 1), c.real("input_scale", 1));
  });
  table.add("celu", [](const Call& c) { return elu(c.self(), c.real("alpha", 1), 1, 1 / c.real("alpha", 1)); });
  table.add("selu", [](const Call& c) { return elu(c.self(), 1.6732632423543772, 1.0507009873554805, 1); });
  table.add("glu", glu);
  table.add("_prelu_kernel",
            [](const Call& c) { return where_positive(c.self(), c.self(), c.self() * operand(c, 1)); });
  table.add("rrelu rrelu_with_noise rrelu_with_noise_functional", randomized_relu);
  table.add("hardshrink", [](const Call& c) { return shrink(c, false); });
  table.add("softshrink", [](const Call& c) { return shrink(c, true); });
  table.add("threshold",
            [](const Call& c) { return where(is_at_most(c.self(), operand(c, 1)), operand(c, 2), c.self()); });
  table.add("log_sigmoid log_sigmoid_forward", [](const Call& c) { return log_sigmoid(wide_self(c)); });
}

}  // namespace ingot
