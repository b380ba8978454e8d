// Sums, statistics and lengths.
#pragma once

#include <utility>

#include "codegen/graph/build.h"

namespace ingot {

Value sum(Value x, const Axes& axes, bool keep_axes = false);
Value mean(Value x, const Axes& axes, bool keep_axes = false);

// Whether one kernel holds a row along these axes in registers, from its statistics to what is made of them.
bool has_plain_rows(Value x, const Axes& axes);

// The divisor is the count less `correction`.
std::pair<Value, Value> variance_and_mean(Value x, const Axes& axes, double correction, bool keep_axes);
Value vector_norm(Value x, double order, const Axes& axes, bool keep_axes = false);
Value log_sum_exp(Value x, const Axes& axes, bool keep_axes);
// The largest element, and the log of the sum of exponentials measured from it.
std::pair<Value, Value> log_sum_exp_parts(Value x, size_t axis);

}  // namespace ingot
