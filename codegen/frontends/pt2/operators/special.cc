// Special functions, and the rarer elementwise mathematics.
#include <cmath>
#include <numbers>

#include "codegen/frontends/pt2/operators/common.h"

namespace ingot {
namespace {

using std::numbers::pi;
using std::numbers::sqrt2;

Value logit(const Call& call) {
  Value x = wide_self(call);
  if (const double margin = call.real("eps", -1); margin >= 0) {
    x = where(is_less(x, margin), margin, clamp_above(x, 1 - margin));
  }
  return log_of(x / (1 - x));
}

Value polygamma(const Call& call) {
  const int64_t order = call.integer("n");
  const Value x = wide_operand(call, 1);
  if (order == 0) return unary(ScalarOp::digamma, x);
  const double factor = std::tgamma(static_cast<double>(order + 1)) * (order % 2 == 0 ? -1 : 1);
  return apply(ScalarOp::zeta, {constant_like(x, order + 1), x}) * factor;
}

Value multivariate_lgamma(const Call& call) {
  const double dimensions = call.real("p");
  const Value x = wide_self(call);
  Value total = constant_like(x, dimensions * (dimensions - 1) * std::log(pi) / 4);
  for (int i = 0; i < dimensions; ++i) total = total + unary(ScalarOp::lgamma, x - i / 2.0);
  return total;
}

Value log_normal_cdf(Value x) {
  const Value t = x / sqrt2;
  return where(is_less(x, -1), log_of(unary(ScalarOp::erfcx, -t) / 2) - t * t,
               unary(ScalarOp::log1p, unary(ScalarOp::erfc, t) / -2));
}

Value entropy(Value x) { return where(is_less(x, 0), -INFINITY, times_log(x, -log_of(x))); }

Value x_log_y(const Call& call, ScalarOp logarithm) {
  const Value y = wide_operand(call, 1);
  return where(is_nan(y), y, times_log(wide_self(call), unary(logarithm, y)));
}

// In double, since the factor overflows a float before the product does.
Value unscaled_bessel(ScalarOp scaled, Value x, double growth) {
  x = cast(x, DType::kF64);
  return unary(scaled, x) * exp_of(abs_of(x) * growth);
}

Values fraction_and_exponent(const Call& call) {
  const Value x = cast(call.self(), DType::kF64);
  const Value exponent = where(either(is_equal(x, 0), is_infinite(x)), 0, unary(ScalarOp::logb, x) + 1);
  const Value half = floor_of(exponent / 2);
  return {x * unary(ScalarOp::exp2, -half) * unary(ScalarOp::exp2, half - exponent), where(is_nan(x), 0, exponent)};
}

Value least_common_multiple(const Call& call) {
  const Value divisor = apply(ScalarOp::gcd, {operand(call, 0), operand(call, 1)});
  return abs_of(apply(ScalarOp::trunc_div, {operand(call, 0), divisor}) * operand(call, 1));
}

void add_functions_of_one(OperatorTable& table) {
  const auto add = [&](const char* names, Value (*function)(Value)) {
    table.add(names, [function](const Call& c) { return function(wide_self(c)); });
  };
  add("sinc special_sinc", sinc);
  add("special_entr", entropy);
  add("special_log_ndtr", log_normal_cdf);
  add("special_ndtr", [](Value x) { return unary(ScalarOp::erfc, x / -sqrt2) / 2; });
  add("i0 special_i0 special_modified_bessel_i0", [](Value x) { return unscaled_bessel(ScalarOp::i0e, x, 1); });
  add("special_i1 special_modified_bessel_i1", [](Value x) { return unscaled_bessel(ScalarOp::i1e, x, 1); });
  add("special_modified_bessel_k0", [](Value x) { return unscaled_bessel(ScalarOp::k0e, x, -1); });
  add("special_modified_bessel_k1", [](Value x) { return unscaled_bessel(ScalarOp::k1e, x, -1); });
  add("special_spherical_bessel_j0 prims.spherical_bessel_j0",
      [](Value x) { return where(is_infinite(x), 0, where(is_equal(x, 0), 1, unary(ScalarOp::sin, x) / x)); });
  add("deg2rad", [](Value x) { return x * (pi / 180); });
  add("rad2deg", [](Value x) { return x * (180 / pi); });
  add("angle", [](Value x) { return where(is_nan(x), x, cast(is_less(x, 0), x.dtype()) * pi); });
}

}  // namespace

void add_special_operators(OperatorTable& table) {
  add_functions_of_one(table);
  table.add("logit special_logit", logit);
  table.add("polygamma special_polygamma", polygamma);
  table.add("mvlgamma special_multigammaln", multivariate_lgamma);
  table.add("xlogy special_xlogy", [](const Call& c) { return x_log_y(c, ScalarOp::log); });
  table.add("special_xlog1py", [](const Call& c) { return x_log_y(c, ScalarOp::log1p); });
  table.add("logaddexp", [](const Call& c) { return log_add_exp(wide_self(c), wide_operand(c, 1)); });
  table.add("logaddexp2", [](const Call& c) {
    return log_add_exp(wide_self(c) * std::numbers::ln2, wide_operand(c, 1) * std::numbers::ln2) / std::numbers::ln2;
  });
  table.add("ldexp", [](const Call& c) { return wide_self(c) * unary(ScalarOp::exp2, wide_operand(c, 1)); });
  table.add_multiple("frexp prims.frexp", fraction_and_exponent);
  table.add("lcm", least_common_multiple);
  table.add("nextafter prims.nextafter", [](const Call& c) {
    require(!is_half(c.result_dtype()), "it needs f32 or f64");
    return apply(ScalarOp::nextafter, {operand(c, 0), operand(c, 1)});
  });
}

}  // namespace ingot
