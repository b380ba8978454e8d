// Activation functions.
#pragma once

#include "codegen/graph/build.h"

namespace ingot {

Value relu(Value x);
Value leaky_relu(Value x, Value slope);
Value sigmoid(Value x);
Value hard_sigmoid(Value x);
Value silu(Value x);
Value mish(Value x);
// Linear above the threshold.
Value softplus(Value x, double beta = 1, double threshold = 20);
Value gelu(Value x);
Value gelu_by_tanh(Value x);
Value elu(Value x, double alpha, double scale = 1, double input_scale = 1);
// The first half of an axis, gated by the second.
Value glu(Value x, size_t axis);
// Zero within the margin. Beyond it, the soft form moves towards zero by the margin.
Value shrink(Value x, Value margin, bool soft);

}  // namespace ingot
