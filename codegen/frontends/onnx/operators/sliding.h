// The attributes that convolutions and poolings share.
#pragma once

#include "codegen/frontends/onnx/site.h"

namespace ingot::onnx {

enum class AutoPad : uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

struct Windows {
  std::vector<int64_t> sizes, strides, dilations;
  Shape before, after;
  AutoPad mode;

  // `extents` has the image's size along each axis of the window.
  Windows(const Site& site, std::vector<int64_t> window, const Shape& extents);

  int64_t reach(size_t axis) const { return (sizes[axis] - 1) * dilations[axis] + 1; }
  // Shares an amount of padding between the two ends.
  void pad_by(size_t axis, Expr total);
};

Shape spatial_sizes(Value x);

// Tensors have their channels second.
Value convolve(const Site& site, Value x, Value weight, std::optional<Value> bias);

}  // namespace ingot::onnx
