#include "codegen/graph/math/elementwise.h"

#include <cmath>
#include <numbers>

namespace ingot {

Value unary(ScalarOp op, Value x) { return apply(op, {x}); }
Value abs_of(Value x) { return unary(ScalarOp::abs, x); }
Value exp_of(Value x) { return unary(ScalarOp::exp, x); }
Value log_of(Value x) { return unary(ScalarOp::log, x); }
Value sqrt_of(Value x) { return unary(ScalarOp::sqrt, x); }
Value floor_of(Value x) { return unary(ScalarOp::floor, x); }
Value is_less(Value a, Value b) { return apply(ScalarOp::less, {a, b}); }
Value is_less(Value a, double b) { return is_less(a, constant_like(a, b)); }
Value is_less(double a, Value b) { return is_less(constant_like(b, a), b); }
Value is_at_most(Value a, Value b) { return apply(ScalarOp::less_equal, {a, b}); }
Value is_equal(Value a, Value b) { return apply(ScalarOp::equal, {a, b}); }
Value is_equal(Value a, double b) { return is_equal(a, constant_like(a, b)); }
Value both(Value a, Value b) { return apply(ScalarOp::bit_and, {a, b}); }
Value either(Value a, Value b) { return apply(ScalarOp::bit_or, {a, b}); }
Value larger(Value a, Value b) { return apply(ScalarOp::maximum, {a, b}); }
Value smaller(Value a, Value b) { return apply(ScalarOp::minimum, {a, b}); }
Value clamp_below(Value x, double least) { return larger(x, constant_like(x, least)); }
Value clamp_above(Value x, double most) { return smaller(x, constant_like(x, most)); }

Value is_nan(Value x) {
  return is_float(x.dtype()) ? apply(ScalarOp::not_equal, {x, x}) : constant(*x.graph, DType::kBool, x.shape(), 0.0);
}

Value is_infinite(Value x) { return is_float(x.dtype()) ? is_equal(abs_of(x), INFINITY) : is_nan(x); }

Value where(Value condition, double if_true, Value if_false) {
  return where(condition, constant_like(if_false, if_true), if_false);
}

Value where(Value condition, Value if_true, double if_false) {
  return where(condition, if_true, constant_like(if_true, if_false));
}

Value times_log(Value x, Value logarithm) { return where(is_equal(x, 0), 0, x * logarithm); }
Value log_sigmoid(Value x) { return clamp_above(x, 0) - unary(ScalarOp::log1p, exp_of(-abs_of(x))); }

Value log_add_exp(Value a, Value b) {
  // Two equal infinities have no difference to speak of.
  const Value gap = where(is_equal(a, b), 0, abs_of(a - b));
  return larger(a, b) + unary(ScalarOp::log1p, exp_of(-gap));
}

Value sinc(Value x) {
  const Value angle = x * std::numbers::pi;
  return where(is_equal(x, 0), 1, unary(ScalarOp::sin, angle) / angle);
}

Value is_finite(Value x) { return logical_not(either(is_nan(x), is_infinite(x))); }

Value sign(Value x) { return cast(is_less(0, x), x.dtype()) - cast(is_less(x, 0), x.dtype()); }

Value lerp(Value start, Value end, Value weight) {
  const Value near_start = is_less(abs_of(weight), 0.5);
  return where(near_start, start + weight * (end - start), end - (end - start) * (1 - weight));
}

Value number_like(Value x, Expr size) { return formula(*x.graph, compute_type(x.dtype()), {}, size); }

}  // namespace ingot
