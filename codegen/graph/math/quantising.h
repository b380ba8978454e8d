// Integers that stand for real numbers.
#pragma once

#include "codegen/graph/build.h"

namespace ingot {

// Splits each byte along the last axis into fields, from its low bits on.
Value unpack_bits(Value bytes, int bits, bool is_signed);

// A cast that stays in the model when its input is a weight, so that the weight stays small.
Value widened(Value levels, DType dtype);

}  // namespace ingot
