#include "codegen/graph/math/complex.h"

#include "codegen/graph/math/elementwise.h"

namespace ingot {

Complex unpacked(Value pairs) { return {pick(pairs, pairs.rank() - 1, 0), pick(pairs, pairs.rank() - 1, 1)}; }

Value packed(const Complex& z) {
  const Values parts = broadcast_all({z.re, cast(z.im, z.re.dtype())});
  const size_t last = parts[0].rank();
  return concat({unsqueeze(parts[0], last), unsqueeze(parts[1], last)}, last);
}

Complex as_complex(Value real) { return {real, constant_like(real, 0.0)}; }

Complex operator+(const Complex& a, const Complex& b) { return {a.re + b.re, a.im + b.im}; }
Complex operator-(const Complex& a, const Complex& b) { return {a.re - b.re, a.im - b.im}; }
Complex operator*(const Complex& a, Value b) { return {a.re * b, a.im * b}; }
Complex conjugate(const Complex& z) { return {z.re, -z.im}; }
Complex times_i(const Complex& z) { return {-z.im, z.re}; }

Complex operator*(const Complex& a, const Complex& b) {
  if (is_constant(a.im, 0)) return b * a.re;
  if (is_constant(b.im, 0)) return a * b.re;
  const Complex straight = a * b.re;
  return straight + times_i(a * b.im);
}

// The divisor is scaled to about 1 first, since its square could overflow.
Complex operator/(const Complex& a, const Complex& b) {
  if (is_constant(b.im, 0)) return {a.re / b.re, a.im / b.re};
  const Value width = abs_of(b.re);
  const Value scale = larger(width, abs_of(b.im));
  const Complex unit = {b.re / scale, b.im / scale};
  const Value divisor = (unit * conjugate(unit)).re * scale;
  const Complex product = a * conjugate(unit);
  const Complex by_zero = {a.re / scale, a.im / scale};
  const Complex quotient = {product.re / divisor, product.im / divisor};
  return where(is_equal(scale, 0), by_zero, quotient);
}

Complex where(Value condition, const Complex& a, const Complex& b) {
  return {where(condition, a.re, b.re), where(condition, a.im, b.im)};
}

Value abs_of(const Complex& z) { return apply(ScalarOp::hypot, {z.re, z.im}); }
Value angle_of(const Complex& z) { return apply(ScalarOp::atan2, {z.im, z.re}); }

Complex polar(Value length, Value angle) {
  return {length * unary(ScalarOp::cos, angle), length * unary(ScalarOp::sin, angle)};
}

Complex exp_of(const Complex& z) {
  const Complex result = polar(exp_of(z.re), z.im);
  return {result.re, where(is_equal(z.im, 0), z.im, result.im)};
}

Complex log_of(const Complex& z) { return {log_of(abs_of(z)), angle_of(z)}; }

// The larger part comes from a sum, and the smaller from that, so that nothing cancels.
Complex sqrt_of(const Complex& z) {
  const Value length = abs_of(z);
  const Value large = sqrt_of((length + abs_of(z.re)) * 0.5);
  const Value quotient = abs_of(z.im) / large;
  const Value small = where(is_equal(large, 0), 0, quotient * 0.5);
  const Complex root = where(is_less(z.re, 0), Complex{small, large}, Complex{large, small});
  return {root.re, apply(ScalarOp::copysign, {root.im, z.im})};
}

Complex power(const Complex& base, const Complex& exponent) {
  if (is_constant(exponent.im, 0) && is_constant(exponent.re, 2)) return base * base;
  const Complex general = exp_of(log_of(base) * exponent);
  const Complex of_zero = as_complex(cast(is_equal(abs_of(exponent), 0), base.re.dtype()));
  const Value is_zero = is_equal(abs_of(base), 0);
  return where(both(is_zero, is_less(-1, sign(exponent.re))), of_zero, general);
}

Complex sinh_of(const Complex& z) {
  const Complex turn = polar(constant_like(z.im, 1.0), z.im);
  return {unary(ScalarOp::sinh, z.re) * turn.re, unary(ScalarOp::cosh, z.re) * turn.im};
}

Complex cosh_of(const Complex& z) {
  const Complex turn = polar(constant_like(z.im, 1.0), z.im);
  return {unary(ScalarOp::cosh, z.re) * turn.re, unary(ScalarOp::sinh, z.re) * turn.im};
}

Complex tanh_of(const Complex& z) {
  const Complex above = {unary(ScalarOp::tanh, z.re), unary(ScalarOp::tan, z.im)};
  return above / Complex{constant_like(z.re, 1.0), above.re * above.im};
}

}  // namespace ingot
