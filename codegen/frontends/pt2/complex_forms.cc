#include "codegen/frontends/pt2/complex_forms.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include "codegen/graph/math/complex.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {

namespace {

using Lowering = std::function<Values(const Call&)>;

bool is_among(const std::string& name, std::string_view names) {
  return std::ranges::count(split(names, ' '), name) > 0;
}

// Calls `visit` with each tensor of a copy of the call, and whether it is complex, and lowers that as a real call.
Values lowered_with(const Lowering& lower, const Call& call,
                    const std::function<void(Call::Named&, Value&, bool)>& visit,
                    const std::function<void(Call::Named&)>& adjust = {}) {
  Call real = call;
  for (Call::Named& given : real.arguments) {
    const std::vector<bool> is_complex = std::exchange(given.is_complex, {});
    if (auto* x = std::get_if<Value>(&given.value)) visit(given, *x, !is_complex.empty() && is_complex[0]);
    auto* list = std::get_if<OptionalValues>(&given.value);
    for (size_t i = 0; list != nullptr && i < list->size(); ++i) {
      if (std::optional<Value>& x = (*list)[i]) visit(given, *x, i < is_complex.size() && is_complex[i]);
    }
    if (adjust) adjust(given);
  }
  Values results = lower(real);
  for (size_t i = 0; i < call.arguments.size(); ++i) call.arguments[i].read |= real.arguments[i].read;
  return results;
}

// The same rearrangement of the elements' offsets says where each pair is.
Values rearranged(const Lowering& lower, const Call& call) {
  const Value pairs = call.self();
  const Shape shape = without_last(pairs.shape(), 1);
  Values results = lowered_with(lower, call, [&](const Call::Named&, Value& x, bool is_complex) {
    const Shape own = without_last(x.shape(), is_complex ? 1 : 0);
    x = formula(call.graph(), DType::kI64, own, flatten(axis_variables(own), own));
  });
  for (Value& result : results) {
    Shape wide = result.shape();
    wide.emplace_back(2);
    Index index = unflatten(integer_formula(result).value(), shape);
    index.push_back(axis_variables(wide).back());
    result = view(pairs, wide, index);
  }
  return results;
}

// An operator that only moves and adds runs once for each part.
Values part_by_part(const Lowering& lower, const Call& call) {
  constexpr std::string_view kData =
      "self other tensors src source values value fill_value s input prepend append a sequences padding_value";
  const auto part = [&](int which) {
    const auto choose = [&](const Call::Named& given, Value& x, bool is_complex) {
      require(!is_complex || is_among(given.name, kData) || given.name == "weight" || given.name == "out",
              "its argument '{}' must be real", given.name);
      if (is_complex) x = pick(x, x.rank() - 1, which);
      if (!is_complex && which == 1 && is_among(given.name, kData)) x = constant_like(x, 0.0);
    };
    return lowered_with(lower, call, choose, [&](Call::Named& given) {
      const bool is_number = std::holds_alternative<Scalar>(given.value) || std::holds_alternative<Expr>(given.value);
      if (which == 1 && is_number && is_among(given.name, kData)) given.value = Scalar(0.0);
      require(given.name != "reduce" || given.value.index() == 0, "it does not reduce complex numbers");
    });
  };
  Values results = part(0);
  if (!call.result().is_complex && call.result_dtype() != DType::kBool) return results;
  const Values imaginary = part(1);
  for (size_t i = 0; i < results.size(); ++i) {
    const Complex z = {cast(results[i], call.result(i).dtype), cast(imaginary[i], call.result(i).dtype)};
    results[i] = call.result(i).is_complex ? packed(z) : either(z.re, z.im);
  }
  return results;
}

// A product is the sum over each choice of a part from every factor. A bias joins the first two.
Value multiplied_out(const Lowering& lower, const Call& call, std::string_view bias, bool conjugates_first) {
  Values sums;
  for (unsigned choice = 0, choices = 1; choice < choices; ++choice) {
    unsigned factors = 0;
    const Value term = lowered_with(lower, call, [&](const Call::Named& given, Value& x, bool is_complex) {
      require(given.name != "alpha" && given.name != "beta", "its argument '{}' must be a real number", given.name);
      if (given.name == bias) {
        x = is_complex ? pick(x, x.rank() - 1, choice % 2) : x;
        if (choice >= (is_complex ? 2 : 1)) x = constant_like(x, 0.0);
      } else if (is_complex && given.name != "out") {
        const unsigned part = choice >> factors++ & 1;
        x = pick(x, x.rank() - 1, part);
        if (conjugates_first && factors == 1 && part == 1) x = -x;
      }
    })[0];
    require(factors > 0 && factors <= 6, "it needs from one to six complex factors");
    choices = 1U << factors;
    const int turns = std::popcount(choice);
    if (choice < 2) sums.push_back(term);
    if (choice >= 2) sums[turns % 2] = turns % 4 < 2 ? sums[turns % 2] + term : sums[turns % 2] - term;
  }
  return packed({sums[0], sums[1]});
}

Complex one_like(const Complex& z) { return as_complex(constant_like(z.re, 1.0)); }
Complex over_i(const Complex& z) { return {z.im, -z.re}; }
Complex negated(const Complex& z) { return {-z.re, -z.im}; }

using Operands = const std::vector<Complex>&;
using Function = Complex (*)(Operands);

// A real result is the real part.
const std::pair<const char*, Function> kFunctions[] = {
    {"mul multiply", [](Operands z) { return z.at(0) * z.at(1); }},
    {"div divide true_divide", [](Operands z) { return z.at(0) / z.at(1); }},
    {"pow", [](Operands z) { return power(z.at(0), z.at(1)); }},
    {"square", [](Operands z) { return z[0] * z[0]; }},
    {"reciprocal", [](Operands z) { return one_like(z[0]) / z[0]; }},
    {"abs absolute", [](Operands z) { return as_complex(abs_of(z[0])); }},
    {"angle", [](Operands z) { return as_complex(angle_of(z[0])); }},
    {"sgn", [](Operands z) { return where(is_equal(abs_of(z[0]), 0), z[0], z[0] / as_complex(abs_of(z[0]))); }},
    {"conj_physical _conj_physical", [](Operands z) { return conjugate(z[0]); }},
    {"exp", [](Operands z) { return exp_of(z[0]); }},
    {"log", [](Operands z) { return log_of(z[0]); }},
    {"log2", [](Operands z) { return log_of(z[0]) * constant_like(z[0].re, std::numbers::log2e); }},
    {"log10", [](Operands z) { return log_of(z[0]) * constant_like(z[0].re, std::numbers::log10e); }},
    {"sqrt", [](Operands z) { return sqrt_of(z[0]); }},
    {"rsqrt", [](Operands z) { return one_like(z[0]) / sqrt_of(z[0]); }},
    {"sinh", [](Operands z) { return sinh_of(z[0]); }},
    {"cosh", [](Operands z) { return cosh_of(z[0]); }},
    {"tanh", [](Operands z) { return tanh_of(z[0]); }},
    {"sin", [](Operands z) { return over_i(sinh_of(times_i(z[0]))); }},
    {"cos", [](Operands z) { return cosh_of(times_i(z[0])); }},
    {"tan", [](Operands z) { return over_i(tanh_of(times_i(z[0]))); }},
    {"sigmoid", [](Operands z) { return one_like(z[0]) / (exp_of(negated(z[0])) + one_like(z[0])); }},
    {"eq", [](Operands z) { return as_complex(both(is_equal(z[0].re, z.at(1).re), is_equal(z[0].im, z[1].im))); }},
    {"ne",
     [](Operands z) {
       return as_complex(logical_not(both(is_equal(z[0].re, z.at(1).re), is_equal(z[0].im, z[1].im))));
     }},
    {"isnan", [](Operands z) { return as_complex(either(is_nan(z[0].re), is_nan(z[0].im))); }},
    {"isinf", [](Operands z) { return as_complex(either(is_infinite(z[0].re), is_infinite(z[0].im))); }},
    {"isfinite", [](Operands z) { return as_complex(both(is_finite(z[0].re), is_finite(z[0].im))); }},
    {"isreal", [](Operands z) { return as_complex(is_equal(z[0].im, 0)); }},
};

Complex complex_operand(const Call& call, size_t position, DType dtype) {
  const Value x = call.as_tensor(call.at(position), dtype);
  return std::ranges::count(call.arguments[position].is_complex, true) > 0 ? unpacked(x) : as_complex(x);
}

Value applied(Function function, const Call& call) {
  const DType dtype = compute_type(is_float(call.result_dtype()) ? call.result_dtype() : call.self().dtype());
  std::vector<Complex> operands;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    if (i == 0 || is_among(call.arguments[i].name, "other exponent"))
      operands.push_back(complex_operand(call, i, dtype));
  }
  const Complex result = function(operands);
  return call.result().is_complex ? packed(result) : result.re;
}

// The conjugate is a view in PyTorch, so it follows writes to its argument.
Value conjugate_view(Value pairs) {
  require(is_float(pairs.dtype()), "it writes through a conjugate; call resolve_conj() on that first");
  return packed(conjugate(unpacked(pairs)));
}

constexpr std::string_view kByParts =
    "add sub subtract rsub neg negative sum mean cumsum trace diff where masked_fill masked_select masked_scatter "
    "to type_as _to_copy clone copy prims.convert_element_type zeros zeros_like new_zeros zero empty empty_like "
    "new_empty "
    "empty_strided full full_like new_full fill scalar_tensor cat concat concatenate stack hstack vstack dstack flip "
    "roll "
    "rot90 repeat tile repeat_interleave pad constant_pad_nd pad_sequence tril triu diag diag_embed diagflat index "
    "index_select gather take take_along_dim embedding index_put index_copy scatter_add slice_scatter select_scatter "
    "diagonal_scatter broadcast_tensors pixel_shuffle pixel_unshuffle";

constexpr std::string_view kProducts =
    "matmul linalg_matmul mm bmm mv dot vdot linalg_vecdot outer ger inner kron linear einsum tensordot conv1d conv2d "
    "conv3d convolution conv_transpose1d conv_transpose2d conv_transpose3d";

Lowering complex_lowering(const std::string& name, const Operator& real_form) {
  const Lowering& lower = real_form.lower;
  for (const auto& [names, function] : kFunctions) {
    if (is_among(name, names)) return [function](const Call& c) { return Values{applied(function, c)}; };
  }
  if (is_among(name, "conj _conj")) return [](const Call& c) { return Values{conjugate_view(c.self())}; };
  if (is_among(name, "mH adjoint matrix_H"))
    return [lower](const Call& c) { return Values{conjugate_view(rearranged(lower, c)[0])}; };
  if (is_among(name, "contiguous resolve_conj resolve_neg")) return lower;
  if (is_among(name, kByParts)) return [lower](const Call& c) { return part_by_part(lower, c); };
  if (is_among(name, "addmm addmv baddbmm addr"))
    return [lower](const Call& c) { return Values{multiplied_out(lower, c, "self", false)}; };
  if (is_among(name, kProducts)) {
    return [lower, conjugates = is_among(name, "vdot linalg_vecdot")](const Call& c) {
      return Values{multiplied_out(lower, c, "bias", conjugates)};
    };
  }
  const auto of_each = [&](Value (*real)(Value), bool is_complex) -> Lowering {
    return [=](const Call& c) {
      const Value x = lowered_with(lower, c, [&](const Call::Named&, Value& given, bool has_parts) {
        given = has_parts ? real(given) : given;
      })[0];
      return Values{is_complex ? packed(as_complex(x)) : x};
    };
  };
  if (is_among(name, "ones ones_like new_ones eye")) return of_each([](Value x) { return unpacked(x).re; }, true);
  if (name == "linalg_vector_norm") return of_each([](Value x) { return abs_of(unpacked(x)); }, false);
  const bool only_rearranges = real_form.aliasing == Aliasing::kAlways || real_form.aliasing == Aliasing::kIfViewable;
  require(only_rearranges, "it does not take complex tensors; apply it to their real and imaginary parts");
  return [lower](const Call& c) {
    require(c.overload != "dtype", "use view_as_real or view_as_complex to see complex numbers as their parts");
    return rearranged(lower, c);
  };
}

}  // namespace

Operator form_for(const std::string& name, const Operator& real_form, const Call& call) {
  const auto is_complex = [](const Call::Named& given) { return std::ranges::count(given.is_complex, true) > 0; };
  const bool gives_complex = !call.results.empty() && call.results[0] && call.result().is_complex;
  if (real_form.family == kComplexFamily || (!gives_complex && std::ranges::none_of(call.arguments, is_complex)))
    return real_form;
  return {
      complex_lowering(name, real_form),
      real_form.aliasing == Aliasing::kIfOnlyTensor || name == "conj_physical" ? Aliasing::kNever : real_form.aliasing,
      real_form.family};
}

}  // namespace ingot
