#include "codegen/graph/math/quantising.h"

#include "codegen/graph/math/elementwise.h"

namespace ingot {

Value unpack_bits(Value bytes, int bits, bool is_signed) {
  const int each = 8 / bits;
  const Value shifts = formula(*bytes.graph, DType::kI32, {each}, axis_variables({each})[0] * bits);
  const Value shifted = apply(ScalarOp::shift_right, {unsqueeze(widened(bytes, DType::kI32), bytes.rank()), shifts});
  Value fields = apply(ScalarOp::bit_and, {shifted, constant_like(shifted, int64_t{(1 << bits) - 1})});
  if (is_signed) fields = where(is_less(fields, 1 << (bits - 1)), fields, fields - (1 << bits));
  Shape shape = bytes.shape();
  shape.back() = shape.back() * each;
  return reshape(cast(fields, is_signed ? DType::kI8 : DType::kU8), shape);
}

Value widened(Value levels, DType dtype) {
  constexpr int64_t kWorthKeepingSmall = 1024;
  Origin& origin = levels.graph->current_origin;
  origin.stays_in_model =
      byte_size(levels.dtype()) == 1 && element_count(levels.shape()).constant().value_or(0) >= kWorthKeepingSmall;
  const Value wide = cast(levels, dtype);
  origin.stays_in_model = false;
  return wide;
}

}  // namespace ingot
