#include "codegen/graph/math/taps.h"

#include "codegen/graph/math/elementwise.h"

namespace ingot {

Value cubic_near(Value x, double a) { return (x * (a + 2) - (a + 3)) * x * x + 1; }
Value cubic_far(Value x, double a) { return ((x * a - 5 * a) * x + 8 * a) * x - 4 * a; }

Taps linear_taps(Value whole, Value fraction) { return {{whole, 1 - fraction}, {whole + 1, fraction}}; }

Taps cubic_taps(Value whole, Value fraction) {
  constexpr double kSharpness = -0.75;
  return {{whole - 1, cubic_far(fraction + 1, kSharpness)},
          {whole, cubic_near(fraction, kSharpness)},
          {whole + 1, cubic_near(1 - fraction, kSharpness)},
          {whole + 2, cubic_far(2 - fraction, kSharpness)}};
}

Value clamped_index(Value position, Expr size) {
  const Value index = cast(position, DType::kI64);
  return smaller(clamp_below(index, 0), number_like(index, size - 1));
}

}  // namespace ingot
