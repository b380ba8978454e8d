#include "codegen/graph/math/activations.h"
#include "codegen/frontends/pt2/operators/common.h"

namespace ingot {
namespace {

Value prelu(const Call& call) {
  const Value x = call.self();
  const Value weight = operand(call, 1);
  return leaky_relu(x, x.rank() >= 2 ? along_axis(weight, 1, x.rank()) : reshape(weight, {}));
}

Value randomized_relu(const Call& call) {
  call.ignore("noise");
  require(!call.flag("training"), kTrainingMode);
  return leaky_relu(call.self(),
                    constant_like(call.self(), (call.real("lower", 1.0 / 8) + call.real("upper", 1.0 / 3)) / 2));
}

}  // namespace

void add_activation_operators(OperatorTable& table) {
  table.add("relu", [](const Call& c) { return relu(c.self()); });
  table.add("relu6", [](const Call& c) { return clamp_above(clamp_below(c.self(), 0), 6); });
  table.add("hardtanh", [](const Call& c) {
    return smaller(larger(c.self(), c.operand("min_val", c.result_dtype(), -1)),
                   c.operand("max_val", c.result_dtype(), 1));
  });
  table.add("leaky_relu", [](const Call& c) {
    return leaky_relu(c.self(), constant_like(c.self(), c.real("negative_slope", 0.01)));
  });
  table.add("prelu", prelu);
  table.add("gelu",
            [](const Call& c) { return (c.text("approximate", "none") == "none" ? gelu : gelu_by_tanh)(c.self()); });
  table.add("silu", [](const Call& c) { return silu(c.self()); });
  table.add("mish", [](const Call& c) { return mish(c.self()); });
  table.add("softplus", [](const Call& c) { return softplus(c.self(), c.real("beta", 1), c.real("threshold", 20)); });
  table.add("hardsigmoid", [](const Call& c) { return hard_sigmoid(c.self()); });
  table.add("hardswish", [](const Call& c) { return c.self() * hard_sigmoid(c.self()); });
  table.add("elu", [](const Call& c) {
    return elu(c.self(), c.real("alpha", 1), c.real("scale", 1), c.real("input_scale", 1));
  });
  table.add("celu", [](const Call& c) { return elu(c.self(), c.real("alpha", 1), 1, 1 / c.real("alpha", 1)); });
  table.add("selu", [](const Call& c) { return elu(c.self(), 1.6732632423543772, 1.0507009873554805); });
  table.add("glu", [](const Call& c) { return glu(c.self(), c.axis("dim", c.self().rank(), -1)); });
  table.add("_prelu_kernel", [](const Call& c) { return leaky_relu(c.self(), operand(c, 1)); });
  table.add("rrelu rrelu_with_noise rrelu_with_noise_functional", randomized_relu);
  table.add("hardshrink",
            [](const Call& c) { return shrink(c.self(), c.operand("lambd", c.self().dtype(), 0.5), false); });
  table.add("softshrink",
            [](const Call& c) { return shrink(c.self(), c.operand("lambd", c.self().dtype(), 0.5), true); });
  table.add("threshold",
            [](const Call& c) { return where(is_at_most(c.self(), operand(c, 1)), operand(c, 2), c.self()); });
  table.add("log_sigmoid log_sigmoid_forward", [](const Call& c) { return log_sigmoid(wide_self(c)); });
}

}  // namespace ingot
