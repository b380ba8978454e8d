// The forms of convolution that reduce to the plain one. Images are channels-last, as in op::Conv.
#pragma once

#include <vector>

#include "codegen/graph/build.h"

namespace ingot {

// The weight is [in_channels, out_channels / groups, window...].
Value transposed_conv(Value x, Value weight, op::Conv options, const std::vector<int64_t>& output_padding);
// Pads so that a stride of 1 keeps the size, with any odd element at the end.
Value same_size_conv(Value x, Value filters, op::Conv options);

}  // namespace ingot
