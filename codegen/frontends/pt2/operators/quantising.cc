// PT2E's operators, which round to integers and back.

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/arrange.h"

namespace ingot {
namespace {

// A scale or a zero point, lined up with the tensor: one for all, for each channel, each token, or each group of a row.
Value parameter(const Call& call, const std::string& name) {
  const Value x = call.self();
  const Value value = call.operand(call.has(name) ? name : name + "s", DType::kF32, 0);
  if (value.rank() == 0 || element_count(value.shape()) == 1) return reshape(value, {});
  if (call.has("axis")) return along_axis(value, call.axis("axis", x.rank()), x.rank());
  Shape shape = x.shape();
  const Expr group =
      min(call.size("group_size", call.has("scales") && value.shape().back() != 1 ? 128 : shape.back()), shape.back());
  shape.back() = floor_div(shape.back(), group);
  return repeat_each(reshape(value, shape), x.rank() - 1, group);
}

Value quantize(const Call& call) {
  call.ignore("axis");
  const Value x = cast(call.self(), DType::kF32);
  const Value scaled = x * (1 / parameter(call, "scale"));
  const Value zero = parameter(call, "zero_point");
  const Value level = call.has("axis") || call.has("scale") ? unary(ScalarOp::round, scaled) + zero
                                                            : unary(ScalarOp::round, scaled + zero);
  return clamp_above(clamp_below(level, call.real("quant_min")), call.real("quant_max"));
}

Value dequantize(const Call& call) {
  for (const char* name : {"axis", "group_size", "quant_min", "quant_max", "out_dtype", "output_dtype"})
    call.ignore(name);
  const Value x = cast(call.self(), DType::kF32);
  const Value centred = x - parameter(call, "zero_point");
  return centred * parameter(call, "scale");
}

// The scale and the zero point that span the tensor and zero.
Values choose_parameters(const Call& call) {
  const Value x = cast(flattened(call.self()), DType::kF32);
  const double first = call.real("quant_min");
  const double last = call.real("quant_max");
  const Value low = reshape(clamp_above(reduce_last(Combine::kMin, x), 0), {1});
  const Value scale =
      clamp_below((clamp_below(reduce_last(Combine::kMax, x), 0) - low) / (last - first), call.real("eps"));
  const Value zero = clamp_above(clamp_below(first - unary(ScalarOp::round, low / scale), first), last);
  return {reshape(scale, call.result(0).shape), reshape(zero, call.result(1).shape)};
}

}  // namespace

void add_quantising_operators(OperatorTable& table) {
  for (const char* grain : {"tensor", "channel", "token", "channel_group"}) {
    table.add(fmt::format("quantized_decomposed.quantize_per_{}", grain), quantize);
    table.add(fmt::format("quantized_decomposed.dequantize_per_{}", grain), dequantize);
  }
  table.add_multiple("quantized_decomposed.choose_qparams", choose_parameters);
}

}  // namespace ingot
