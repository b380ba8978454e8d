#include "codegen/frontends/pt2/operators/common.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "codegen/frontends/pt2/alias.h"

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

Value operand(const Call& call, size_t position) { return call.as_tensor(call.at(position), call.result_dtype()); }

Value wide_operand(const Call& call, size_t position) { return to_compute_type(operand(call, position)); }

Value number_like(Value x, Expr size) { return formula(*x.graph, compute_type(x.dtype()), {}, size); }

Value positions(Graph& graph, const Shape& shape, size_t axis) {
  return formula(graph, DType::kI64, shape, axis_variables(shape).at(axis));
}

Value along_axis(Value vector, size_t axis, size_t rank) {
  Shape shape(rank, 1);
  shape.at(axis) = element_count(vector.shape());
  return reshape(vector, shape);
}

Value flattened(Value x) { return reshape(x, {element_count(x.shape())}); }
Value at_least_vector(Value x) { return x.rank() == 0 ? unsqueeze(x, 0) : x; }

Axes trailing_axes(size_t count, size_t rank) {
  require(count <= rank, "it works on more axes than there are");
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), rank - count);
  return axes;
}

Axes all_axes(Value x) { return trailing_axes(x.rank(), x.rank()); }

Axes all_axes_but(Value x, size_t kept) {
  Axes axes = all_axes(x);
  std::erase(axes, kept);
  return axes;
}

std::vector<int64_t> powers_of_two_within(Graph& graph, Expr size) {
  graph.require_at_run_time(at_least(INT32_MAX, size), "an axis that is searched must be shorter than 2^31");
  std::vector<int64_t> powers;
  for (int64_t power = 1; power <= std::min<int64_t>(size.range().high, INT32_MAX); power *= 2) powers.push_back(power);
  return powers;
}

Value with_part_replaced(Value x, const std::function<Value(Value)>& part, Value values) {
  const Alias whole(x);
  whole.view(part(x), part).write(values);
  return whole.read();
}

Value channels_last(Value x, size_t spatial, const std::function<Value(Value)>& body) {
  require(x.rank() == spatial + 1 || x.rank() == spatial + 2, "its input has the wrong rank");
  if (x.rank() == spatial + 1) return pick(channels_last(unsqueeze(x, 0), spatial, body), 0, 0);
  return move_axis(body(move_axis(x, 1, spatial + 1)), spatial + 1, 1);
}

Value sum(Value x, const Axes& axes, bool keep_axes) { return reduce(Combine::kSum, x, axes, keep_axes); }

Value mean(Value x, const Axes& axes, bool keep_axes) {
  Expr count = 1;
  for (const size_t axis : axes) count = count * x.size(axis);
  return sum(x, axes, keep_axes) / number_like(x, count);
}

}  // namespace ingot
