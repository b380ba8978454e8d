// Integers that stand for real numbers.
#pragma once

#include "codegen/graph/build.h"

namespace ingot {

// Splits each byte along the last axis into fields, from its low bits on.
Value unpack_bits(Value bytes, int bits, bool is_signed);

// Rounds to kI8 or kE4M3 on each run, with a scale for each row.
Value quantized_rows(Value x, Code code);

}  // namespace ingot
