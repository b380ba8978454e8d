// Matrix products under their usual conventions.
#pragma once

#include <optional>

#include "codegen/graph/build.h"

namespace ingot {

// x[..., k] times weight[n, k], as one matrix product over all rows. A bias of higher rank is left to the caller.
Value linear(Value x, Value weight, std::optional<Value> bias);
// NumPy's matmul.
Value matrix_product(Value a, Value b);

}  // namespace ingot
