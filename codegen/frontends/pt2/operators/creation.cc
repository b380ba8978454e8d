// Operators that make a tensor from numbers, and plain copies.
#include <numbers>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/ordering.h"

namespace ingot {
namespace {

// The recorded result already says what the size arguments or the model tensor say.
Value filled(const Call& call, const Argument& value) {
  for (const char* name : {"self", "size", "stride", "physical_layout"}) call.ignore(name);
  const Shape shape =
      call.has("size") ? call.sizes("size") : (call.has("self") ? call.self().shape() : call.result().shape);
  // Unlike an operand, a fill value is rounded to the tensor's type.
  return broadcast_to(cast(call.as_tensor(value, is_float(Call::common_type({value})) ? DType::kF64 : DType::kI64),
                           call.result_dtype()),
                      shape);
}

Value arange(const Call& call) {
  const Expr start = call.number("start", 0);
  const Expr end = call.number("end");
  const Expr step = call.number("step", 1);
  const bool whole = !start.is_real() && !end.is_real() && !step.is_real();
  // The distance between two huge ends may not fit 64 bits.
  const bool is_huge =
      std::max(magnitude(start), magnitude(end)) >= Range::kUnbounded && static_sizes(call.result().shape);
  const Shape shape =
      whole && step.range().low > 0 && !is_huge ? Shape{max(ceil_div(end - start, step), 0)} : call.result().shape;
  // For an integer type the start and the step are cut, and not each element.
  const auto in_type = [&](Expr number) {
    return is_float(call.result_dtype()) ? number : ingot::call("trunc", {number});
  };
  return formula(call.graph(), call.result_dtype(), shape, in_type(start) + axis_variables(shape)[0] * in_type(step));
}

// Each half is measured from its own end, so that both ends are exact.
Value linspace(const Call& call, DType ends) {
  const Expr steps = call.size("steps");
  const Value start = cast(call.operand("start", ends), DType::kF64);
  const Value end = cast(call.operand("end", ends), DType::kF64);
  const Value at = cast(positions(call.graph(), {steps}, 0), DType::kF64);
  const Value last = number_like(at, max(steps - 1, 1));
  const Value step = (end - start) / last;
  return where(is_less(at, number_like(at, max(floor_div(steps, 2), 1))), start + step * at, end - step * (last - at));
}

// `shape` gives the window from the position, which runs from 0 to 1.
Value window(const Call& call, const std::function<Value(Value)>& shape) {
  const Expr length = call.size("window_length");
  const Value at = cast(positions(call.graph(), {length}, 0), DType::kF64);
  const Value span = number_like(at, call.flag("periodic", true) ? length : length - 1);
  return where(formula(call.graph(), DType::kBool, {}, equal(length, 1)), 1, shape(at / span));
}

Value cosine_window(const Call& call, double level, double first, double second) {
  return window(call, [&](Value at) {
    const Value angle = at * (2 * std::numbers::pi);
    return level - unary(ScalarOp::cos, angle) * first + unary(ScalarOp::cos, angle * 2) * second;
  });
}

Value kaiser_window(const Call& call) {
  const auto bessel = [](Value x) { return unary(ScalarOp::i0e, x) * exp_of(abs_of(x)); };
  const Value beta = call.operand("beta", DType::kF64, 12);
  return window(call, [&](Value at) { return bessel(beta * 2 * sqrt_of(at * (1 - at))) / bessel(beta); });
}

Value triangle_indices_call(const Call& call, bool upper) {
  return triangle_indices(call.graph(), call.size("row"), call.size("col"), call.size("offset", 0), upper,
                          call.result().shape.at(1));
}

Value vandermonde(const Call& call, bool increasing) {
  call.ignore("N");
  const Value x = operand(call, 0);
  const Shape columns = {call.result().shape.back()};
  const Expr at = axis_variables(columns)[0];
  return apply(ScalarOp::pow, {unsqueeze(x, x.rank()),
                               formula(call.graph(), x.dtype(), columns, increasing ? at : columns[0] - 1 - at)});
}

Value eye(const Call& call) {
  const Shape shape = {call.size("n"), call.size("m", call.size("n"))};
  const Index at = axis_variables(shape);
  return formula(call.graph(), call.result_dtype(), shape, equal(at[0], at[1]));
}

Value unchanged(const Call& call) {
  call.ignore("other");
  call.ignore("copy");
  return call.self();
}

Value dropout(const Call& call) {
  const bool drops = call.real("p") != 0;
  require(!call.flag("train", true) || !drops, kTrainingMode);
  return call.self();
}

}  // namespace

void add_creation_operators(OperatorTable& table) {
  table.add("zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided new_empty_strided empty_permuted",
            [](const Call& c) { return filled(c, Scalar(int64_t{0})); });
  table.add("ones ones_like new_ones", [](const Call& c) { return filled(c, Scalar(int64_t{1})); });
  table.add("full full_like new_full", [](const Call& c) { return filled(c, c.at("fill_value")); });
  table.add("fill", [](const Call& c) { return filled(c, c.at("value")); });
  table.add("scalar_tensor", [](const Call& c) { return filled(c, c.at("s")); });
  table.add("arange", arange);
  table.add("prims.iota", [](const Call& c) {
    const Shape shape = {c.size("length")};
    return formula(c.graph(), c.result_dtype(), shape, c.number("start") + axis_variables(shape)[0] * c.number("step"));
  });
  table.add("linspace",
            [](const Call& c) { return linspace(c, is_float(c.result_dtype()) ? DType::kF64 : c.result_dtype()); });
  table.add("logspace", [](const Call& c) {
    return apply(ScalarOp::pow, {c.operand("base", DType::kF64, 10), linspace(c, DType::kF64)});
  });
  table.add("hann_window", [](const Call& c) { return cosine_window(c, 0.5, 0.5, 0); });
  table.add("hamming_window",
            [](const Call& c) { return cosine_window(c, c.real("alpha", 0.54), c.real("beta", 0.46), 0); });
  table.add("blackman_window", [](const Call& c) { return cosine_window(c, 0.42, 0.5, 0.08); });
  table.add("bartlett_window",
            [](const Call& c) { return window(c, [](Value at) { return 1 - abs_of(at * 2 - 1); }); });
  table.add("kaiser_window", kaiser_window);
  table.add("triu_indices", [](const Call& c) { return triangle_indices_call(c, true); });
  table.add("tril_indices", [](const Call& c) { return triangle_indices_call(c, false); });
  table.add("vander", [](const Call& c) { return vandermonde(c, c.flag("increasing")); });
  table.add("linalg_vander", [](const Call& c) { return vandermonde(c, true); });
  table.add("eye", eye);

  table.add("clone _to_copy _lazy_clone _conj_physical prims.convert_element_type", unchanged);
  table.add("copy", [](const Call& c) { return broadcast_to(c.tensor("src"), c.self().shape()); });
  table.add("to type_as contiguous", unchanged, Aliasing::kIfUnchanged);
  table.add("alias detach lift_fresh positive resolve_conj resolve_neg conj conj_physical _conj prims.view_of",
            unchanged, Aliasing::kAlways);
  table.add("dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout, Aliasing::kAlways);
  table.add_multiple("native_dropout", [](const Call& c) {
    return Values{dropout(c), constant(c.graph(), DType::kBool, c.self().shape(), 1.0)};
  });
}

}  // namespace ingot
