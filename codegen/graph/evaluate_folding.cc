// Folds a norm's factors and offsets into a weight, on the CPU.
#include <algorithm>
#include <cmath>

#include "codegen/graph/packed.h"
#include "codegen/graph/tensor_rows.h"

namespace ingot {
namespace {

float bound_of(const Floats& values) {
  float peak = 0;
  for (const float value : values) peak = std::max(peak, std::abs(value));
  constexpr int kFarthestExponent = 60;
  if (peak == 0 || !std::isfinite(peak)) return 1;
  return std::ldexp(1.0F, std::clamp(std::ilogb(peak) + 2, -kFarthestExponent, kFarthestExponent));
}

}  // namespace

Tensor evaluate_folding(op::Coding::Kind kind, const std::vector<Tensor>& inputs, DType dtype,
                        const std::vector<int64_t>& shape) {
  const Floats factors = inputs.size() > 1 ? floats_of_row(inputs[1], 0) : Floats{};
  return by_rows(dtype, shape, [&](size_t row, char* to) {
    Floats values = floats_of_row(inputs[0], row);
    if (kind == op::Coding::kBound) return write_floats(to, {bound_of(values)}, dtype);
    double sum = 0;
    for (size_t k = 0; k < values.size(); ++k) sum += values[k] *= factors[k];
    if (kind == op::Coding::kDot) return write_floats(to, {static_cast<float>(sum)}, dtype);
    if (kind == op::Coding::kCentred) {
      const auto mean = static_cast<float>(sum / static_cast<double>(values.size()));
      for (float& value : values) value -= mean;
    }
    write_floats(to, values, dtype);
  });
}

}  // namespace ingot
