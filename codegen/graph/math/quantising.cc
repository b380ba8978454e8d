#include "codegen/graph/math/quantising.h"

#include <cfloat>

#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/packed.h"

namespace ingot {

Value unpack_bits(Value bytes, int bits, bool is_signed) {
  const int each = 8 / bits;
  const Value shifts = formula(*bytes.graph, DType::kI32, {each}, axis_variables({each})[0] * bits);
  const Value shifted = apply(ScalarOp::shift_right, {unsqueeze(cast(bytes, DType::kI32), bytes.rank()), shifts});
  Value fields = apply(ScalarOp::bit_and, {shifted, constant_like(shifted, int64_t{(1 << bits) - 1})});
  if (is_signed) fields = where(is_less(fields, 1 << (bits - 1)), fields, fields - (1 << bits));
  Shape shape = bytes.shape();
  shape.back() = shape.back() * each;
  return reshape(cast(fields, is_signed ? DType::kI8 : DType::kU8), shape);
}

Value quantized_rows(Value x, Code code) {
  const Value wide = cast(x, DType::kF32);
  const Value largest = unsqueeze(reduce_last(Combine::kMax, abs_of(wide)), x.rank() - 1);
  const Value scales = clamp_below(largest / (code == Code::kI8 ? 127 : 448), FLT_MIN);
  const Value ratios = wide * (1 / scales);
  const Value codes =
      code == Code::kI8 ? cast(unary(ScalarOp::round, ratios), DType::kI8) : cast(ratios, DType::kF8E4M3);
  return packed_weight({code, INT64_MAX}, codes, scales, std::nullopt, x.dtype());
}

}  // namespace ingot
