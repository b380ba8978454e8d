#include <algorithm>
#include <numeric>

#include "codegen/graph/build.h"
#include "codegen/graph/evaluate.h"
#include "codegen/graph/layout.h"
#include "codegen/graph/packed.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

using Make = std::function<Value(const Values&)>;

bool is_known(Value x) { return x->is<op::Constant, op::Formula>(); }

std::optional<Expr> integer_result(ScalarOp op, const std::vector<Expr>& a, bool on_bools) {
  switch (op) {
    case ScalarOp::add: return a[0] + a[1];
    case ScalarOp::sub: return a[0] - a[1];
    case ScalarOp::mul: return a[0] * a[1];
    case ScalarOp::neg: return -a[0];
    case ScalarOp::abs: return max(a[0], -a[0]);
    case ScalarOp::maximum: return max(a[0], a[1]);
    case ScalarOp::minimum: return min(a[0], a[1]);
    case ScalarOp::equal: return equal(a[0], a[1]);
    case ScalarOp::not_equal: return on_bools && a[1] == 1 ? negation(a[0]) : negation(equal(a[0], a[1]));
    case ScalarOp::less: return less(a[0], a[1]);
    case ScalarOp::less_equal: return at_least(a[1], a[0]);
    case ScalarOp::where: return select(a[0], a[1], a[2]);
    case ScalarOp::bit_and: return on_bools ? std::optional(both(a[0], a[1])) : std::nullopt;
    case ScalarOp::bit_or: return on_bools ? std::optional(either(a[0], a[1])) : std::nullopt;
    case ScalarOp::floor_divide: return a[1].range().low > 0 ? std::optional(floor_div(a[0], a[1])) : std::nullopt;
    case ScalarOp::remainder: return a[1].range().low > 0 ? std::optional(mod(a[0], a[1])) : std::nullopt;
    default: return std::nullopt;
  }
}

// Integer arithmetic on positions stays symbolic, which is how a mask is proved to be causal or all true.
std::optional<Value> fold_known(ScalarOp op, const Values& operands, DType dtype) {
  constexpr int64_t kMostOperations = 24;
  constexpr int64_t kLargestCoefficient = INT32_MAX;
  Graph& graph = *operands[0].graph;
  if (std::ranges::all_of(operands, [](Value x) { return x->is<op::Constant>(); })) {
    std::vector<Tensor> scalars;
    for (const Value& x : operands) scalars.push_back(scalar_tensor(x->as<op::Constant>()->value, x.dtype()));
    return constant(graph, dtype, operands[0].shape(), first_element(evaluate_elementwise(op, scalars, dtype)));
  }
  std::vector<Expr> arguments;
  for (const Value& x : operands) {
    const std::optional<Expr> known = integer_formula(x);
    const auto too_large = [](const Term& term) { return std::abs(term.coefficient) > kLargestCoefficient; };
    if (!known || known->complexity() > kMostOperations || std::ranges::any_of(known->terms(), too_large)) return {};
    arguments.push_back(*known);
  }
  const std::optional<Expr> result = integer_result(op, arguments, operands.back().dtype() == DType::kBool);
  return result ? std::optional(formula(graph, dtype, operands[0].shape(), *result)) : std::nullopt;
}

std::optional<Value> drop_identity(ScalarOp op, const Values& x) {
  const auto other_than = [&](double neutral, bool commutes) -> std::optional<Value> {
    if (is_constant(x[1], neutral)) return x[0];
    return commutes && is_constant(x[0], neutral) ? std::optional(x[1]) : std::nullopt;
  };
  switch (op) {
    case ScalarOp::add:  // -0 + 0 is 0.
    case ScalarOp::bit_or: return other_than(-0.0, true);
    case ScalarOp::sub: return other_than(0, false);
    case ScalarOp::mul: return other_than(1, true);
    case ScalarOp::div: return other_than(1, false);
    case ScalarOp::bit_and: return other_than(x[0].dtype() == DType::kBool ? 1 : -1, true);
    case ScalarOp::where:
      if (x[0]->is<op::Constant>() || x[1] == x[2]) return is_constant(x[0], 0) ? x[2] : x[1];
      return std::nullopt;
    default: return std::nullopt;
  }
}

// Computes once what every operand merely repeats.
std::optional<Value> hoist_above_broadcast(Values operands, const Make& make) {
  const Shape full = operands[0].shape();
  Shape small = full;
  for (size_t axis = 0; axis < full.size(); ++axis) {
    if (std::ranges::none_of(operands, [&](Value x) { return varies_along(x, axis); })) small[axis] = 1;
  }
  if (small == full) return std::nullopt;
  for (Value& x : operands) x = view(x, small, axis_variables(small));
  return broadcast_to(make(operands), full);
}

// The order in memory of the axes of a view that only transposes a computed tensor.
std::optional<Axes> memory_order(Value x) {
  const auto* seen = x->as<op::View>();
  if (seen == nullptr || seen->valid != 1 || !has_own_layout(*x.graph, x.input(0).id)) return std::nullopt;
  const auto strided = as_strided(flatten(seen->index, x.input(0).shape()), x.rank());
  if (!strided || element_count(x.shape()) != element_count(x.input(0).shape())) return std::nullopt;
  Axes order;
  for (Expr stride = 1; stride != element_count(x.shape());) {
    const auto axis = static_cast<size_t>(std::ranges::find(strided->strides, stride) - strided->strides.begin());
    if (axis == x.rank() || order.size() == x.rank()) return std::nullopt;
    order.insert(order.begin(), axis);
    stride = stride * x.size(axis);
  }
  if (std::ranges::is_sorted(order)) return std::nullopt;
  for (size_t axis = x.rank(); axis-- > 0;) {
    if (x.size(axis) == 1) order.insert(order.begin(), axis);
  }
  return order;
}

// Works in the producer's layout, so that a convolution's result stays channels-last through what follows it.
std::optional<Value> hoist_above_transpose(Values operands, const Make& make) {
  if (!std::ranges::all_of(operands, [](Value x) { return x->is<op::View>() || x->inputs.empty(); })) return {};
  std::optional<Axes> order;
  for (const Value& x : operands) order = order ? order : memory_order(x);
  for (const Value& x : operands) order = order ? order : transposed_order(*x.graph, x.id);
  if (!order) return std::nullopt;
  for (Value& x : operands) x = permute(x, *order);
  return permute(make(operands), inverse_order(*order));
}

Value add_in_best_layout(const Op& op, const Values& operands, DType dtype) {
  const Make add = [&](const Values& x) { return add_node(*x[0].graph, op, x, dtype, x[0].shape()); };
  const Make add_transposed = [&](const Values& x) {
    const std::optional<Value> hoisted = hoist_above_transpose(x, add);
    return hoisted ? *hoisted : add(x);
  };
  const std::optional<Value> hoisted = hoist_above_broadcast(operands, add_transposed);
  return hoisted ? *hoisted : add_transposed(operands);
}

}  // namespace

bool varies_along(Value x, size_t axis) {
  const auto uses_axis = [&](Expr e) { return mentions(e, axis_name(axis)); };
  if (const auto* seen = x->as<op::View>())
    return uses_axis(seen->valid) || std::ranges::any_of(seen->index, uses_axis);
  if (const auto* known = x->as<op::Formula>()) return uses_axis(known->value);
  return !x->is<op::Constant>();
}

Value apply(ScalarOp op, Values operands, std::optional<DType> given_dtype) {
  operands = broadcast_all(std::move(operands));
  const ScalarOpInfo& about = info(op);
  DType widest = DType::kBool;
  for (const Value& x : operands) widest = wider(widest, x.dtype());
  require(about.domain == ScalarOpInfo::kAny || is_float(widest) == (about.domain == ScalarOpInfo::kFloat),
          "{} is not defined on {}", about.name, widest);
  const DType dtype = about.behaviour == ScalarOpInfo::kComparison ? DType::kBool : given_dtype.value_or(widest);
  if (std::ranges::all_of(operands, is_known)) {
    if (const auto folded = fold_known(op, operands, dtype)) return *folded;
  }
  if (const auto same = drop_identity(op, operands)) return cast(*same, dtype);
  return add_in_best_layout(op::Elementwise{op}, operands, dtype);
}

Value cast(Value x, DType dtype, bool saturate) {
  if (x.dtype() == dtype) return x;
  if (const auto* known = x->as<op::Constant>()) {
    return constant(*x.graph, dtype, x.shape(),
                    convert_scalar(convert_scalar(known->value, x.dtype()), dtype, saturate));
  }
  if (const auto known = integer_formula(x); known && !is_half(dtype))
    return formula(*x.graph, dtype, x.shape(), *known);
  if (const std::optional<Value> packed = packed_cast(x, dtype)) return *packed;
  const bool undoes_widening =
      x->is<op::Cast>() && is_half(dtype) && x.input(0).dtype() == dtype && is_float(x.dtype()) && !is_half(x.dtype());
  return undoes_widening ? x.input(0) : add_in_best_layout(op::Cast{saturate}, {x}, dtype);
}

Value bit_cast(Value x, DType dtype) {
  if (x->is<op::Cast>() && x->as<op::Cast>()->bits_of) x = x.input(0);
  if (x.dtype() == dtype || (!is_float(x.dtype()) && !is_float(dtype))) return cast(x, dtype);
  return add_in_best_layout(op::Cast{.bits_of = x.dtype()}, {x}, dtype);
}

Value to_compute_type(Value x) { return cast(x, compute_type(x.dtype())); }
Value where(Value condition, Value if_true, Value if_false) {
  return apply(ScalarOp::where, {condition, if_true, if_false});
}

Value logical_not(Value x) {
  const Value truth = cast(x, DType::kBool);
  return apply(ScalarOp::not_equal, {truth, constant_like(truth, 1.0)});
}

Value operator+(Value a, Value b) { return apply(ScalarOp::add, {a, b}); }
Value operator-(Value a, Value b) { return apply(ScalarOp::sub, {a, b}); }
Value operator*(Value a, Value b) { return apply(ScalarOp::mul, {a, b}); }
Value operator/(Value a, Value b) { return apply(ScalarOp::div, {a, b}); }
Value operator+(Value a, double b) { return a + constant_like(a, b); }
Value operator-(Value a, double b) { return a - constant_like(a, b); }
Value operator*(Value a, double b) { return a * constant_like(a, b); }
Value operator/(Value a, double b) { return a / constant_like(a, b); }
Value operator-(double a, Value b) { return constant_like(b, a) - b; }
Value operator/(double a, Value b) { return constant_like(b, a) / b; }
Value operator-(Value a) { return apply(ScalarOp::neg, {a}); }

}  // namespace ingot
