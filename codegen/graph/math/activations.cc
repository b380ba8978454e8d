#include "codegen/graph/math/activations.h"

#include <cmath>
#include <numbers>

#include "codegen/graph/math/elementwise.h"

namespace ingot {
namespace {

Value where_positive(Value x, Value if_positive, Value otherwise) {
  return where(is_less(0, x), if_positive, otherwise);
}

}  // namespace

Value relu(Value x) { return clamp_below(x, 0); }
Value leaky_relu(Value x, Value slope) { return where_positive(x, x, x * slope); }
Value sigmoid(Value x) { return unary(ScalarOp::sigmoid, x); }
Value hard_sigmoid(Value x) { return clamp_above(clamp_below(x + 3, 0), 6) / 6; }
Value silu(Value x) { return x * sigmoid(x); }
Value mish(Value x) { return x * unary(ScalarOp::tanh, softplus(x)); }

Value softplus(Value x, double beta, double threshold) {
  const Value smooth = unary(ScalarOp::log1p, exp_of(x * beta)) / beta;
  return where(is_less(threshold, x * beta), x, smooth);
}

Value gelu(Value x) { return unary(ScalarOp::gelu, x); }

Value gelu_by_tanh(Value x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  const double scale = 2 * std::sqrt(2 / std::numbers::pi);
  return x * sigmoid(x * (x * x * (0.044715 * scale) + scale));
}

Value elu(Value x, double alpha, double scale, double input_scale) {
  return where_positive(x, x * scale, unary(ScalarOp::expm1, x * input_scale) * (alpha * scale));
}

Value glu(Value x, size_t axis) {
  const Expr half = floor_div(x.size(axis), 2);
  return slice(x, axis, 0, half) * sigmoid(slice(x, axis, half, half));
}

Value shrink(Value x, Value margin, bool soft) {
  return where(is_at_most(abs_of(x), margin), 0, soft ? x - apply(ScalarOp::copysign, {margin, x}) : x);
}

}  // namespace ingot
