// Arithmetic, logic, activations and casts.

#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/graph/math/activations.h"
#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/random.h"

namespace ingot::onnx {
namespace {

Value divide(const Site& s) {
  return apply(is_float(s[0].dtype()) ? ScalarOp::div : ScalarOp::trunc_div, {s[0], s[1]});
}

// A bias joins its product beneath the reshape, and takes its type under --dtype, as in a linear layer.
Value add_bias(Value x, Value bias) {
  const bool follows_product = x->is<op::View>() && x.input(0)->is<op::Matmul>() && bias.rank() == 1 && x.rank() > 0 &&
                               x.input(0).shape().back() == x.shape().back() &&
                               element_count(x.shape()) == element_count(x.input(0).shape());
  if (!follows_product || reshape(x.input(0), x.shape()) != x) return x + bias;
  x.graph->current_origin.precision = Origin::kOfInput;
  return reshape(x.input(0) + bias, x.shape());
}

Value power(const Site& s) {
  const DType dtype = is_float(s[0].dtype()) || !is_float(s[1].dtype()) ? s[0].dtype() : DType::kF64;
  const Value base = cast(s[0], dtype);
  const Value exponent = cast(s[1], compute_type(dtype));
  if (is_constant(exponent, 2)) return broadcast_all({base * base, exponent})[0];
  if (is_constant(exponent, 3)) return broadcast_all({to_compute_type(base) * base * base, exponent})[0];
  return apply(ScalarOp::pow, {base, exponent});
}

Value folded(const Site& s, ScalarOp op) {
  Value total = s[0];
  for (const Value& x : s.tensors(1)) total = apply(op, {total, x});
  return total;
}

Value clip(const Site& s) {
  Value x = s[0];
  if (s.has(1) || s.has("min")) x = larger(x, s.or_number(1, x.dtype(), s.real("min", 0)));
  if (s.has(2) || s.has("max")) x = smaller(x, s.or_number(2, x.dtype(), s.real("max", 0)));
  return x;
}

Value is_infinity(const Site& s) {
  const Value x = s.wide();
  const Value wanted = where(is_less(0, x), constant(s.graph(), DType::kBool, {}, s.integer("detect_positive", 1)),
                             s.flag("detect_negative", true) ? 1 : 0);
  return both(is_infinite(x), wanted);
}

Value converted(const Site& s, DType dtype) {
  s.ignore("round_mode");
  const bool saturates = s.flag("saturate", true) && is_float(dtype) && byte_size(dtype) == 1;
  const double largest = info(dtype).largest;
  return cast(saturates ? clamp_above(clamp_below(cast(s[0], wider(compute_type(s[0].dtype()), DType::kF32)), -largest),
                                      largest)
                        : s[0],
              dtype);
}

Values dropout(const Site& s) {
  for (const char* name : {"seed", "ratio", "is_test"}) s.ignore(name);
  const bool keeps_all = !s.has(2) || is_constant(s[2], 0) || (s.has(1) && is_constant(s[1], 0));
  require(keeps_all, "the model is in training mode; export it for inference");
  return {s[0], constant(s.graph(), DType::kBool, s[0].shape(), 1.0)};
}

Value drawn(const Site& s, bool is_normal) {
  s.ignore("seed");
  const DType dtype = s.type("dtype", s.has(0) ? s[0].dtype() : DType::kF32);
  const Shape shape = s.has(0) ? s[0].shape() : s.numbers("shape", 0);
  if (is_normal) return cast(random_normal(s.graph(), dtype, shape) * s.real("scale", 1) + s.real("mean", 0), dtype);
  return cast(random_uniform(s.graph(), dtype, shape) * (s.real("high", 1) - s.real("low", 0)) + s.real("low", 0),
              dtype);
}

Value chosen_gelu(const Site& s) {
  return s.choice("approximate", "none tanh") == 0 ? gelu(s.wide()) : gelu_by_tanh(s.wide());
}
Value swish(const Site& s) { return s.wide() * sigmoid(s.wide() * s.real("alpha", 1)); }

void add_table_rows(OperatorTable& table) {
  using enum ScalarOp;
  const std::pair<const char*, ScalarOp> unaries[] = {
      {"Abs", abs},   {"Neg", neg},         {"Exp", exp},     {"Expm1", expm1}, {"Log1p", log1p}, {"Sqrt", sqrt},
      {"Sin", sin},   {"Cos", cos},         {"Tan", tan},     {"Asin", asin},   {"Acos", acos},   {"Atan", atan},
      {"Sinh", sinh}, {"Cosh", cosh},       {"Tanh", tanh},   {"Asinh", asinh}, {"Acosh", acosh}, {"Atanh", atanh},
      {"Erf", erf},   {"Sigmoid", sigmoid}, {"Floor", floor}, {"Ceil", ceil},   {"Round", round}};
  for (const auto& [name, op] : unaries) table.add(name, [op](const Site& s) { return unary(op, s[0]); });
  const std::pair<const char*, ScalarOp> folds[] = {{"Sum", add},
                                                    {"Sub", sub},
                                                    {"Mul", mul},
                                                    {"Max", maximum},
                                                    {"Min", minimum},
                                                    {"And BitwiseAnd", bit_and},
                                                    {"Or BitwiseOr", bit_or},
                                                    {"Xor BitwiseXor", bit_xor},
                                                    {"Equal", equal},
                                                    {"Less", less},
                                                    {"LessOrEqual", less_equal}};
  for (const auto& [names, op] : folds) table.add_typed(names, [op](const Site& s) { return folded(s, op); });
}

void add_activations(OperatorTable& table) {
  table.add("Relu", [](const Site& s) { return relu(s[0]); });
  table.add("LeakyRelu",
            [](const Site& s) { return leaky_relu(s.wide(), constant_like(s.wide(), s.real("alpha", 0.01F))); });
  table.add("PRelu", [](const Site& s) { return leaky_relu(s.wide(), s.wide(1)); });
  table.add("ThresholdedRelu", [](const Site& s) { return where(is_less(s.real("alpha", 1), s[0]), s[0], 0); });
  table.add("Elu", [](const Site& s) { return elu(s.wide(), s.real("alpha", 1)); });
  table.add("Selu", [](const Site& s) { return elu(s.wide(), s.real("alpha", 1.6732632), s.real("gamma", 1.050701)); });
  table.add("Celu", [](const Site& s) { return elu(s.wide(), s.real("alpha", 1), 1, 1 / s.real("alpha", 1)); });
  table.add("HardSigmoid", [](const Site& s) {
    return clamp_above(clamp_below(s.wide() * s.real("alpha", 0.2F) + s.real("beta", 0.5), 0), 1);
  });
  table.add("HardSwish", [](const Site& s) { return s.wide() * hard_sigmoid(s.wide()); });
  table.add("Softplus", [](const Site& s) { return softplus(s.wide(), 1, 40); });
  table.add("Softsign", [](const Site& s) { return s.wide() / (abs_of(s.wide()) + 1); });
  table.add("Mish", [](const Site& s) { return mish(s.wide()); });
  table.add("Gelu", chosen_gelu);
  table.add("GeGLU", [](const Site& s) { return chosen_gelu(s) * s[1]; });
  table.add("Swish", swish);
  table.add("SwiGLU", [](const Site& s) { return swish(s) * s[1]; });
  table.add("Shrink", [](const Site& s) {
    const Value x = cast(s[0], wider(s.wide().dtype(), DType::kF32));
    const Value moved = x - sign(x) * s.real("bias", 0);
    return where(is_less(s.real("lambd", 0.5), abs_of(x)), moved, 0);
  });
}

}  // namespace

void add_elementwise_operators(OperatorTable& table) {
  add_table_rows(table);
  add_activations(table);
  table.add("Add", [](const Site& s) {
    return s[0].rank() == 1 && s[1].rank() > 1 ? add_bias(s[1], s[0]) : add_bias(s[0], s[1]);
  });
  table.add("Div", divide);
  table.add("Pow", power);
  table.add("Mod", [](const Site& s) { return folded(s, s.flag("fmod") ? ScalarOp::fmod : ScalarOp::remainder); });
  table.add("Mean", [](const Site& s) { return folded(s, ScalarOp::add) / static_cast<double>(s.inputs.size()); });
  table.add("Reciprocal", [](const Site& s) { return 1 / s[0]; });
  table.add("Sign", [](const Site& s) { return sign(s[0]); });
  table.add("Clip", clip);
  table.add("Not", [](const Site& s) { return logical_not(s[0]); });
  table.add("BitwiseNot",
            [](const Site& s) { return apply(ScalarOp::bit_xor, {s[0], constant_like(s[0], int64_t{-1})}); });
  table.add("BitShift", [](const Site& s) {
    return folded(s, s.choice("direction", "LEFT RIGHT") == 0 ? ScalarOp::shift_left : ScalarOp::shift_right);
  });
  table.add_typed("Greater", [](const Site& s) { return is_less(s[1], s[0]); });
  table.add_typed("GreaterOrEqual", [](const Site& s) { return is_at_most(s[1], s[0]); });
  table.add_typed("IsNaN", [](const Site& s) { return is_nan(s[0]); });
  table.add_typed("IsInf", is_infinity);
  table.add_typed("Where", [](const Site& s) { return where(s[0], s[1], s[2]); });
  table.add_typed("Cast", [](const Site& s) { return converted(s, s.type("to")); });
  table.add_typed("CastLike", [](const Site& s) {
    require(!s.model.nibble_types.contains(s[1].id), "a cast to 4 bits is not supported");
    return converted(s, s[1].dtype());
  });
  table.add_typed("BitCast", [](const Site& s) { return reinterpreted(s[0], s.type("to")); });
  table.add_multiple("Dropout", dropout);
  table.add_typed("RandomNormal RandomNormalLike", [](const Site& s) { return drawn(s, true); });
  table.add_typed("RandomUniform RandomUniformLike", [](const Site& s) { return drawn(s, false); });
  table.add_typed("Bernoulli", [](const Site& s) {
    s.ignore("seed");
    return cast(is_less(random_uniform(s.graph(), s.wide().dtype(), s[0].shape()), s[0]),
                s.type("dtype", s[0].dtype()));
  });
  table.add_typed("Multinomial", [](const Site& s) {
    s.ignore("seed");
    return cast(random_choices(softmax(s.wide(), 1), s.integer("sample_size", 1), true), s.type("dtype", DType::kI32));
  });
}

}  // namespace ingot::onnx
