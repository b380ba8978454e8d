// Quantised tensors, and products of them.
#include <cmath>

#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/frontends/onnx/operators/sliding.h"
#include "codegen/frontends/onnx/tensors.h"
#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/products.h"
#include "codegen/graph/math/quantising.h"

namespace ingot::onnx {
namespace {

// A scale or a zero point, lined up with x: one for all, for each slice along the axis, or for each block of it.
Value lined_up(Value parameter, Value x, int64_t given_axis, int64_t block = 0) {
  if (element_count(parameter.shape()) == 1) return reshape(parameter, {});
  const size_t axis = normalize_axis(given_axis, x.rank());
  if (block <= 0) return parameter.rank() == 1 ? along_axis(parameter, axis, x.rank()) : parameter;
  return slice_by_bounds(repeat_each(parameter, axis, block), axis, 0, x.size(axis));
}

Value parameter(const Site& s, size_t input, DType dtype) {
  const int64_t block = s.integer("block_size", 0);
  return lined_up(s.or_number(input, dtype, 0), s[0], s.integer("axis", 1), block);
}

Value saturated(Value levels, DType dtype, int bits) {
  const double count = std::ldexp(1, bits);
  const double low = is_signed(dtype) ? -count / 2 : 0;
  return cast(clamp_above(clamp_below(levels, low), low + count - 1), dtype);
}

Value quantized(Value x, Value scale, Value zero, DType dtype, int bits) {
  const Value rounded = unary(ScalarOp::round, x / scale);
  return saturated(to_compute_type(rounded) + cast(zero, compute_type(rounded.dtype())), dtype, bits);
}

Value quantize_linear(const Site& s) {
  const DType precision = s.type("precision", is_float(s[1].dtype()) ? s[1].dtype() : DType::kF32);
  const int64_t code = s.has(2) && s.model.nibble_types.contains(s[2].id) ? s.model.nibble_types.at(s[2].id)
                                                                          : s.integer("output_dtype", 0);
  const bool has_nibbles = code == kUnsignedNibbles || code == kSignedNibbles;
  const DType dtype = has_nibbles ? (code == kSignedNibbles ? DType::kI8 : DType::kU8)
                                  : s.type("output_dtype", s.has(2) ? s[2].dtype() : DType::kU8);
  s.ignore("output_dtype");
  const bool saturates = s.flag("saturate", true);
  const Value x = cast(s[0], precision);
  const Value scale = parameter(s, 1, precision);
  if (!is_float(dtype))
    return quantized(x, scale, parameter(s, 2, DType::kF32), dtype, has_nibbles ? 4 : info(dtype).bits);
  const Value levels = to_compute_type(x / scale);
  return cast(saturates ? clamp_above(clamp_below(levels, -info(dtype).largest), info(dtype).largest) : levels, dtype);
}

Value dequantize_linear(const Site& s) {
  const Value centred = cast(s[0], DType::kF32) - parameter(s, 2, DType::kF32);
  return cast(centred * parameter(s, 1, DType::kF32), s.type("output_dtype", s[1].dtype()));
}

Values dynamic_quantize(const Site& s) {
  const Value x = s[0];
  const Value low = clamp_above(reduce_last(Combine::kMin, flattened(x)), 0);
  const Value span = clamp_below(reduce_last(Combine::kMax, flattened(x)), 0) - low;
  const Value scale = where(is_equal(span, 0), 1, span / 255);
  const Value zero = saturated(unary(ScalarOp::round, -low / scale), DType::kU8, 8);
  return {quantized(x, scale, zero, DType::kU8, 8), scale, zero};
}

Value centred(const Site& s, size_t input, size_t zero_point, int64_t axis) {
  const Value levels = cast(s[input], DType::kI32);
  return levels - lined_up(s.or_number(zero_point, DType::kI32, 0), levels, axis);
}

Value requantized(const Site& s, Value sums, int64_t row_axis, int64_t column_axis) {
  const Value of_rows = lined_up(cast(s[1], DType::kF32), sums, row_axis);
  const Value factor = of_rows * lined_up(cast(s[4], DType::kF32), sums, column_axis) / cast(s[6], DType::kF32);
  const Value scaled = cast(sums, DType::kF32) * factor;
  require(!is_float(s[7].dtype()), "8-bit floats are not supported there");
  return quantized(scaled, number_like(scaled, 1), reshape(s[7], {}), s[7].dtype(), 8);
}

Value integer_product(const Site& s, size_t a, size_t a_zero, size_t b, size_t b_zero) {
  const Value left = centred(s, a, a_zero, -2);
  return matrix_product(left, centred(s, b, b_zero, -1));
}

Value integer_conv(const Site& s, size_t x_zero, size_t weight, size_t weight_zero, std::optional<Value> bias) {
  const Value image = centred(s, 0, x_zero, 1);
  return convolve(s, image, centred(s, weight, weight_zero, 0), bias);
}

Value matmul_in_bits(const Site& s) {
  s.ignore("accuracy_level");
  const auto bits = static_cast<int>(s.integer("bits", 4));
  const int64_t block = s.integer("block_size");
  require((bits == 2 || bits == 4 || bits == 8) && block > 0 && s.integer("K") > 0 && s.integer("N") > 0 && !s.has(4),
          "it needs 2, 4 or 8 bits, and no group indices");
  const Shape by_block = {s.integer("N"), ceil_div(s.integer("K"), block), 1};
  const auto rows_of = [&](Value x) {
    return reshape(x, {by_block[0], floor_div(element_count(x.shape()), by_block[0])});
  };
  const auto fields_of = [&](Value x) {
    return is_float(x.dtype()) ? rows_of(x) : unpack_bits(rows_of(x), bits, false);
  };
  const Value levels = reshape(cast(fields_of(s[1]), DType::kF32), {by_block[0], by_block[1], block});
  const Value zeros = s.has(3) ? reshape(slice_by_bounds(fields_of(s[3]), 1, 0, by_block[1]), by_block)
                               : number_like(levels, 1 << (bits - 1));
  const Value centred = levels - cast(zeros, DType::kF32);
  const Value weight = rows_of(cast(centred * reshape(s.wide(2), by_block), s[0].dtype()));
  return linear(s[0], slice_by_bounds(weight, 1, 0, s.integer("K")), s.optional(5));
}

// Only the rows that are asked for are widened. A table of bytes has `bits` to an element, along its last axis.
Value gather_in_bits(const Site& s) {
  const auto bits = static_cast<int>(s.integer("bits", 4));
  const int64_t block = s.integer("block_size", 128);
  const bool is_in_bytes = !s.model.nibble_types.contains(s[0].id);
  require(s[0].rank() == 2 && s.axis(2, 0, "gather_axis") == 0 && s.axis(2, 1, "quantize_axis") == 1 && block > 0 &&
              (bits == 2 || bits == 4 || bits == 8),
          "it needs a table with blocks of 2, 4 or 8 bits along its rows");
  const auto rows = [&](size_t input) { return take(s[input], select_slices(s[input], 0, s[1], true)); };
  const auto fields = [&](size_t input) {
    return cast(is_in_bytes ? unpack_bits(rows(input), bits, false) : rows(input), DType::kF32);
  };
  const Value levels = fields(0);
  const Value zeros =
      s.has(3) ? lined_up(fields(3), levels, -1, block) : number_like(levels, is_in_bytes ? 1 << (bits - 1) : 0);
  const Value centred = levels - zeros;
  return cast(centred * lined_up(cast(rows(2), DType::kF32), levels, -1, block), s[2].dtype());
}

// What onnxruntime's optimiser makes of a dynamically quantised product.
Value product_to_float(const Site& s, Value left, Value left_scale, size_t scale, size_t zero, size_t bias) {
  const Value sums = cast(matrix_product(left, centred(s, 1, zero, -1)), s[scale].dtype());
  const Value result = sums * (left_scale * s[scale]);
  return s.has(bias) ? result + s[bias] : result;
}

}  // namespace

void add_quantising_operators(OperatorTable& table) {
  table.add_typed("QuantizeLinear com.microsoft.QuantizeLinear", quantize_linear);
  table.add_typed("DequantizeLinear com.microsoft.DequantizeLinear", dequantize_linear);
  table.add_multiple("DynamicQuantizeLinear", dynamic_quantize);
  table.add_typed("MatMulInteger", [](const Site& s) { return integer_product(s, 0, 2, 1, 3); });
  table.add_typed("QLinearMatMul",
                  [](const Site& s) { return requantized(s, integer_product(s, 0, 2, 3, 5), -2, -1); });
  table.add_typed("ConvInteger", [](const Site& s) { return integer_conv(s, 2, 1, 3, {}); });
  table.add_typed("QLinearConv",
                  [](const Site& s) { return requantized(s, integer_conv(s, 2, 3, 5, s.optional(8)), 1, 1); });
  table.add("com.microsoft.MatMulNBits", matmul_in_bits);
  table.add_typed("com.microsoft.GatherBlockQuantized", gather_in_bits);
  table.add_typed("com.microsoft.MatMulIntegerToFloat",
                  [](const Site& s) { return product_to_float(s, centred(s, 0, 4, -2), s[2], 3, 5, 6); });
  table.add("com.microsoft.DynamicQuantizeMatMul", [](const Site& s) {
    const Values parts = dynamic_quantize(s);
    const Value levels = cast(parts[0], DType::kI32);
    return product_to_float(s, levels - cast(parts[2], DType::kI32), parts[1], 2, 3, 4);
  });
}

}  // namespace ingot::onnx
