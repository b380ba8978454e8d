// Operators that round to integers or 8-bit floats and back: PT2E's, torchao's and ATen's own.

#include <cfloat>
#include <cmath>
#include "codegen/frontends/pt2/operators/common.h"

#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/products.h"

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

// How many blocks lie along each axis.
Shape block_counts(const Call& call) {
  Shape counts = call.sizes("block_size");
  require(counts.size() == call.self().rank(), "block_size does not have one size for each axis");
  for (size_t axis = 0; axis < counts.size(); ++axis) {
    const Expr size = call.self().size(axis);
    counts[axis] = counts[axis] == size ? 1 : floor_div(size, counts[axis]);
  }
  return counts;
}

// One factor for each block, at the size of the whole.
Value spread(Value factors, const Shape& shape) {
  if (element_count(factors.shape()) == 1) return reshape(factors, {});
  require(factors.rank() == shape.size(), "its scales do not have its rank");
  Index index = axis_variables(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr count = factors.size(axis);
    require(provably_divisible(shape[axis], count), "its blocks do not divide it");
    index[axis] =
        count == 1 ? 0 : (count == shape[axis] ? index[axis] : floor_div(index[axis], floor_div(shape[axis], count)));
  }
  return view(factors, shape, index);
}

Value block_factors(const Call& call, std::string_view name) {
  return spread(reshape(call.tensor(name), block_counts(call)), call.self().shape());
}

Value reduce_blocks(const Call& call, Combine combine, Value x) {
  const Shape counts = block_counts(call);
  Shape split;
  Axes within;
  for (size_t axis = 0; axis < counts.size(); ++axis) {
    split.insert(split.end(), {counts[axis], counts[axis] == x.size(axis) ? 1 : floor_div(x.size(axis), counts[axis])});
    within.push_back(2 * axis + 1);
  }
  return reshape(reduce(combine, reshape(x, split), within, false), call.result().shape);
}

std::pair<double, double> level_range(const Call& call, DType dtype) {
  const double largest = info(dtype).largest;
  return {call.real("quant_min", is_signed(dtype) ? -largest - (is_float(dtype) ? 0 : 1) : 0),
          call.real("quant_max", largest)};
}

// These follow torchao's types step by step, since a last bit can move a level.
Values choose_affine(const Call& call) {
  for (const char* name : {"scale_dtype", "zero_point_dtype", "keepdim"}) call.ignore(name);
  const Value x = call.self();
  const auto [first, last] = level_range(call, std::get<DType>(call.at("target_dtype")));
  const auto rounded = [&](Value wide) { return cast(wide, x.dtype()); };
  const Value low = to_compute_type(clamp_above(reduce_blocks(call, Combine::kMin, x), 0));
  const Value high = to_compute_type(clamp_below(reduce_blocks(call, Combine::kMax, x), 0));
  const double least = call.real("eps", x.dtype() == DType::kF16 ? 0x1p-14 : FLT_MIN);
  const std::string mapping = call.text("mapping_type");
  if (mapping == "ASYMMETRIC") {
    const Value scale = rounded(clamp_below(to_compute_type(rounded(high - low)) / (last - first), least));
    const Value zero = first - unary(ScalarOp::round, to_compute_type(rounded(low / to_compute_type(scale))));
    return {scale, clamp_above(clamp_below(zero, first), last)};
  }
  require(mapping == "SYMMETRIC" || mapping == "SYMMETRIC_NO_CLIPPING_ERR", "the mapping {} is not supported", mapping);
  const Value scale =
      mapping == "SYMMETRIC" ? larger(-low, high) / ((last - first) / 2) : larger(low / first, high / last);
  return {rounded(clamp_below(scale, least)), constant_like(scale, std::trunc((first + last + 1) / 2))};
}

Value quantize_affine(const Call& call) {
  call.ignore("output_dtype");
  const auto [first, last] = level_range(call, call.result_dtype());
  const Value scale = block_factors(call, "scale");
  const DType dtype = call.self().dtype() == scale.dtype() ? scale.dtype() : DType::kF32;
  const Value inverse = to_compute_type(cast(1 / to_compute_type(scale), scale.dtype()));
  Value level = unary(ScalarOp::round, to_compute_type(cast(to_compute_type(call.self()) * inverse, dtype)));
  if (call.has("zero_point")) level = level + cast(block_factors(call, "zero_point"), level.dtype());
  return clamp_above(clamp_below(level, first), last);
}

Value dequantize_affine(const Call& call) {
  for (const char* name : {"input_dtype", "quant_min", "quant_max", "output_dtype"}) call.ignore(name);
  Value x = cast(call.self(), DType::kF32);
  if (call.has("zero_point")) x = x - cast(block_factors(call, "zero_point"), DType::kF32);
  return x * cast(block_factors(call, "scale"), DType::kF32);
}

Value choose_float8_scale(const Call& call) {
  const auto type = [&](const char* name, DType usual) {
    return call.has(name) ? std::get<DType>(call.at(name)) : usual;
  };
  require(type("scale_dtype", DType::kF32) == DType::kF32, "its scales must be float32");
  const Value largest = to_compute_type(reduce_blocks(call, Combine::kMax, abs_of(call.self())));
  const Value bounded =
      clamp_above(clamp_below(largest, call.real("hp_value_lb", 0)), call.real("hp_value_ub", HUGE_VAL));
  return cast(bounded / info(type("float8_dtype", DType::kF8E4M3)).largest, call.self().dtype());
}

Value float8_scales(const Call& call) { return cast(spread(call.tensor("scale"), call.self().shape()), DType::kF32); }

Value quantize_float8(const Call& call) {
  call.ignore("float8_dtype");
  const double largest = info(call.result_dtype()).largest;
  return clamp_above(clamp_below(cast(call.self(), DType::kF32) / float8_scales(call), -largest), largest);
}

Value scaled_product(const Call& call) {
  for (const char* name : {"out_dtype", "use_fast_accum"}) call.ignore(name);
  const DType dtype = is_half(call.result_dtype()) ? call.result_dtype() : DType::kF32;
  const auto dequantized = [&](Value levels, Value scales) {
    require(scales.dtype() == DType::kF32, "its scales must be float32");
    return cast(cast(levels, DType::kF32) * spread(scales, levels.shape()), dtype);
  };
  const Value product = matrix_product(dequantized(call.self(), call.tensor("scale_a")),
                                       dequantized(call.tensor("mat2"), call.tensor("scale_b")));
  return call.has("bias") ? product + call.operand("bias", dtype) : product;
}

Value int8_weight_product(const Call& call) {
  const Value weight = call.operand("mat2", DType::kF32) * unsqueeze(call.operand("scales", DType::kF32), 1);
  return linear(call.self(), cast(weight, call.self().dtype()), std::nullopt);
}

}  // namespace

void add_quantising_operators(OperatorTable& table) {
  for (const char* grain : {"tensor", "channel", "token", "channel_group"}) {
    table.add(fmt::format("quantized_decomposed.quantize_per_{}", grain), quantize);
    table.add(fmt::format("quantized_decomposed.dequantize_per_{}", grain), dequantize);
  }
  table.add_multiple("quantized_decomposed.choose_qparams", choose_parameters);
  table.add_multiple("torchao.choose_qparams_affine", choose_affine);
  table.add("torchao.quantize_affine", quantize_affine);
  table.add("torchao.dequantize_affine", dequantize_affine);
  table.add("torchao.choose_scale_float8", choose_float8_scale);
  table.add("torchao.quantize_affine_float8_non_decomposed", quantize_float8);
  table.add("torchao.dequantize_affine_float8_non_decomposed", [](const Call& c) {
    c.ignore("output_dtype");
    return cast(c.self(), DType::kF32) * float8_scales(c);
  });
  table.add("_scaled_mm", scaled_product);
  table.add("_weight_int8pack_mm", int8_weight_product);
}

}  // namespace ingot
