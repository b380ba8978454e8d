// Arithmetic, comparisons and logic.
#include <algorithm>
#include <cmath>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/compaction.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

Value binary(ScalarOp op, const Call& call) { return apply(op, {operand(call, 0), operand(call, 1)}); }
Value truth(const Call& call, size_t position) { return call.as_tensor(call.at(position), DType::kBool); }

Value compare(ScalarOp op, const Call& call, size_t left, size_t right) {
  const DType type = Call::common_type({call.at(0), call.at(1)});
  return apply(op, {call.as_tensor(call.at(left), type), call.as_tensor(call.at(right), type)});
}

Value scaled(const Call& call, Value x, const char* factor) { return x * call.operand(factor, x.dtype(), 1); }

Value divide(const Call& call) {
  const std::string mode = call.text("rounding_mode");
  require(mode.empty() || mode == "trunc" || mode == "floor", "the rounding mode '{}' is unknown", mode);
  return binary(mode.empty() ? ScalarOp::div : (mode == "trunc" ? ScalarOp::trunc_div : ScalarOp::floor_divide), call);
}

Value power(const Call& call) {
  const Value base = operand(call, 0);
  const Value exponent = operand(call, 1);
  if (std::holds_alternative<Scalar>(call.at(1))) {
    if (is_constant(exponent, 1)) return base;
    if (is_constant(exponent, 2)) return base * base;
    if (is_constant(exponent, 3)) return base * base * base;
    if (is_float(base.dtype()) && is_constant(exponent, 0.5)) return unary(ScalarOp::sqrt, base);
    if (is_float(base.dtype()) && is_constant(exponent, -0.5)) return unary(ScalarOp::rsqrt, base);
  }
  return apply(ScalarOp::pow, {base, exponent});
}

Value clamp(const Call& call) {
  Value x = operand(call, 0);
  if (call.has("min")) x = apply(ScalarOp::maximum, {x, call.operand("min", x.dtype())});
  if (call.has("max")) x = apply(ScalarOp::minimum, {x, call.operand("max", x.dtype())});
  return x;
}

Value round(const Call& call) {
  const int64_t decimals = call.integer("decimals", 0);
  if (!is_float(call.result_dtype())) return call.self();
  const Value x = wide_self(call);
  const double scale = std::pow(10.0, std::abs(decimals));
  return decimals >= 0 ? unary(ScalarOp::round, x * scale) / scale : unary(ScalarOp::round, x / scale) * scale;
}

Value lerp_call(const Call& call) {
  const Value start = wide_self(call);
  const Value end = call.operand("end", start.dtype());
  return lerp(start, end, call.operand("weight", start.dtype()));
}

Value skipping_nan(const Call& call, ScalarOp op) {
  const Value a = operand(call, 0);
  const Value b = operand(call, 1);
  return where(is_nan(a), b, where(is_nan(b), a, apply(op, {a, b})));
}

Value sign_bit(const Call& call) {
  const Value x = call.self();
  return is_less(is_float(x.dtype()) ? apply(ScalarOp::copysign, {constant_like(x, 1.0), x}) : x, 0);
}

Value nan_to_num(const Call& call) {
  const Value x = call.self();
  const double largest = is_float(x.dtype()) ? info(x.dtype()).largest : 0;
  const Value bound =
      where(is_less(0, x), call.operand("posinf", x.dtype(), largest), call.operand("neginf", x.dtype(), -largest));
  return where(is_nan(x), call.operand("nan", x.dtype(), 0), where(is_infinite(x), bound, x));
}

Value is_close(const Call& call) {
  const DType type = wider(call.self().dtype(), DType::kF32);
  const Value b = call.operand("other", type);
  const Value gap = abs_of(cast(call.self(), type) - b);
  const Value near =
      both(is_finite(gap), is_at_most(gap, abs_of(b * call.real("rtol", 1e-5)) + call.real("atol", 1e-8)));
  const Value close = either(near, compare(ScalarOp::equal, call, 0, 1));
  return call.flag("equal_nan") ? either(close, both(is_nan(call.self()), is_nan(b))) : close;
}

Value fake_quantize(const Call& call) {
  const Value x = wide_self(call);
  const auto parameter = [&](const char* name) {
    const Value value = call.operand(name, x.dtype());
    return call.has("axis") ? along_axis(value, call.axis("axis", x.rank()), x.rank()) : reshape(value, {});
  };
  const Value level = unary(ScalarOp::round, x * (1 / parameter("scale"))) + parameter("zero_point");
  return (clamp_above(clamp_below(level, call.real("quant_min")), call.real("quant_max")) - parameter("zero_point")) *
         parameter("scale");
}

void add_table_rows(OperatorTable& table) {
  using enum ScalarOp;
  const std::pair<const char*, ScalarOp> unaries[] = {
      {"neg negative", neg},
      {"abs absolute", abs},
      {"exp", exp},
      {"exp2 special_exp2", exp2},
      {"expm1 special_expm1", expm1},
      {"log", log},
      {"log2", log2},
      {"log10", log10},
      {"log1p special_log1p", log1p},
      {"sqrt", sqrt},
      {"rsqrt", rsqrt},
      {"sin", sin},
      {"cos", cos},
      {"tan", tan},
      {"asin arcsin", asin},
      {"acos arccos", acos},
      {"atan arctan", atan},
      {"sinh", sinh},
      {"cosh", cosh},
      {"tanh", tanh},
      {"asinh arcsinh", asinh},
      {"acosh arccosh", acosh},
      {"atanh arctanh", atanh},
      {"erf special_erf", erf},
      {"erfc special_erfc", erfc},
      {"sigmoid special_expit", sigmoid},
      {"lgamma special_gammaln", lgamma},
      {"digamma special_digamma special_psi", digamma},
      {"erfinv special_erfinv", erfinv},
      {"special_erfcx", erfcx},
      {"special_ndtri", ndtri},
      {"special_i0e", i0e},
      {"special_i1e", i1e},
      {"special_scaled_modified_bessel_k0", k0e},
      {"special_scaled_modified_bessel_k1", k1e},
      {"special_bessel_j0", j0},
      {"special_bessel_j1", j1},
      {"special_bessel_y0", y0},
      {"special_bessel_y1", y1},
  };
  for (const auto& [names, op] : unaries) table.add(names, [op](const Call& c) { return unary(op, operand(c, 0)); });
  for (const auto& [names, op] : {std::pair("floor", floor), {"ceil", ceil}, {"trunc fix", trunc}}) {
    table.add(names, [op](const Call& c) { return is_float(c.result_dtype()) ? unary(op, c.self()) : c.self(); });
  }
  for (const auto& [names, op] :
       {std::pair("logical_and", bit_and), {"logical_or", bit_or}, {"logical_xor", bit_xor}}) {
    table.add(names, [op](const Call& c) { return apply(op, {truth(c, 0), truth(c, 1)}); });
  }
  const std::pair<const char*, ScalarOp> binaries[] = {
      {"mul multiply", mul},
      {"maximum", maximum},
      {"minimum", minimum},
      {"atan2 arctan2", atan2},
      {"hypot", hypot},
      {"gcd", gcd},
      {"special_zeta", zeta},
      {"igamma special_gammainc", igamma},
      {"igammac special_gammaincc", igammac},
      {"copysign", copysign},
      {"fmod", fmod},
      {"remainder", remainder},
      {"floor_divide", floor_divide},
      {"bitwise_and __and__", bit_and},
      {"bitwise_or __or__", bit_or},
      {"bitwise_xor __xor__", bit_xor},
      {"bitwise_left_shift __lshift__", shift_left},
      {"bitwise_right_shift __rshift__", shift_right},
  };
  for (const auto& [names, op] : binaries) table.add(names, [op](const Call& c) { return binary(op, c); });
  table.add("eq", [](const Call& c) { return compare(equal, c, 0, 1); });
  table.add("ne not_equal", [](const Call& c) { return compare(not_equal, c, 0, 1); });
  table.add("lt less", [](const Call& c) { return compare(less, c, 0, 1); });
  table.add("le less_equal", [](const Call& c) { return compare(less_equal, c, 0, 1); });
  table.add("gt greater", [](const Call& c) { return compare(less, c, 1, 0); });
  table.add("ge greater_equal", [](const Call& c) { return compare(less_equal, c, 1, 0); });
}

}  // namespace

DType natural_type(const std::string& name, const Call& call) {
  static const std::vector<std::string> kKeepIntegers = split(
      "add sub subtract rsub mul multiply addcmul pow square neg negative abs absolute clamp clip clamp_min clamp_max "
      "maximum "
      "minimum fmax fmin fmod remainder floor_divide gcd lcm sign sgn floor ceil trunc fix round where heaviside",
      ' ');
  std::vector<Argument> operands;
  for (const char* operand :
       {"self", "input", "other", "exponent", "tensor1", "tensor2", "min", "max", "end", "values"}) {
    const auto given = std::ranges::find(call.arguments, operand, &Call::Named::name);
    if (call.has(operand)) operands.push_back(given->value);
  }
  const DType stored = call.result_dtype();
  if (operands.empty() || stored == DType::kBool || name == "float_power") return stored;
  const DType common = Call::common_type(operands);
  const bool keeps_integers = std::ranges::count(kKeepIntegers, name) > 0 || call.has("rounding_mode") ||
                              name.starts_with("bitwise_") || name.starts_with("__");
  return is_float(common) || keeps_integers || !is_float(stored) ? common : DType::kF32;
}

void add_elementwise_operators(OperatorTable& table) {
  add_table_rows(table);
  table.add("add", [](const Call& c) { return operand(c, 0) + scaled(c, operand(c, 1), "alpha"); });
  table.add("sub subtract", [](const Call& c) { return operand(c, 0) - scaled(c, operand(c, 1), "alpha"); });
  table.add("rsub", [](const Call& c) { return operand(c, 1) - scaled(c, operand(c, 0), "alpha"); });
  table.add("addcmul", [](const Call& c) { return operand(c, 0) + scaled(c, operand(c, 1), "value") * operand(c, 2); });
  table.add("addcdiv", [](const Call& c) { return operand(c, 0) + scaled(c, operand(c, 1), "value") / operand(c, 2); });
  table.add("div divide true_divide", divide);
  table.add("pow float_power", power);
  table.add("square", [](const Call& c) { return operand(c, 0) * operand(c, 0); });
  table.add("reciprocal", [](const Call& c) { return 1 / operand(c, 0); });
  table.add("clamp clip clamp_min clamp_max", clamp);
  table.add("round special_round", round);
  table.add("sign sgn", [](const Call& c) { return sign(c.self()); });
  table.add("lerp", lerp_call);
  table.add("isnan", [](const Call& c) { return is_nan(c.self()); });
  table.add("isinf", [](const Call& c) { return is_infinite(c.self()); });
  table.add("isposinf", [](const Call& c) { return both(is_infinite(c.self()), is_less(0, c.self())); });
  table.add("isneginf", [](const Call& c) { return both(is_infinite(c.self()), is_less(c.self(), 0)); });
  table.add("isfinite", [](const Call& c) { return is_finite(c.self()); });
  table.add("isreal", [](const Call& c) { return constant(c.graph(), DType::kBool, c.self().shape(), 1.0); });
  table.add("isclose", is_close);
  table.add("signbit", sign_bit);
  table.add("nan_to_num", nan_to_num);
  table.add("fmax", [](const Call& c) { return skipping_nan(c, ScalarOp::maximum); });
  table.add("fmin", [](const Call& c) { return skipping_nan(c, ScalarOp::minimum); });
  table.add("frac", [](const Call& c) { return c.self() - unary(ScalarOp::trunc, c.self()); });
  table.add("heaviside", [](const Call& c) {
    return where(is_equal(c.self(), 0), operand(c, 1), cast(is_less(0, c.self()), c.result_dtype()));
  });
  table.add("fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask", fake_quantize);
  table.add("fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask", fake_quantize);
  table.add("logical_not", [](const Call& c) { return logical_not(c.self()); });
  table.add("bitwise_not",
            [](const Call& c) { return c.result_dtype() == DType::kBool ? logical_not(c.self()) : -1 - c.self(); });
  table.add_multiple("where", [](const Call& c) {
    if (c.arguments.size() == 1) return true_coordinates(at_least_vector(c.self()));
    return Values{where(truth(c, 0), operand(c, 1), operand(c, 2))};
  });
  table.add("masked_fill", [](const Call& c) { return where(truth(c, 1), operand(c, 2), c.self()); });
}

}  // namespace ingot
