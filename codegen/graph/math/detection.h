// The operations of object detectors.
#pragma once

#include <optional>

#include "codegen/graph/build.h"

namespace ingot {

// Which of boxes[n, 4] are left, best first, once each has dropped the worse ones that it overlaps by more than
// `threshold` of their union.
Value suppress_overlaps(Value boxes, Value scores, double threshold);

struct RegionPooling {
  Expr rows;
  Expr columns;
  double scale;
  int64_t samples;  // Along a cell's side; with none, one for each pixel.
  bool half_pixel;
};

// images[batch, channels, height, width] in regions[n, 5], each an image's number and two corners.
Value align_regions(Value images, Value regions, const RegionPooling& options);

// A convolution in two dimensions whose taps are moved by offsets[batch, sets * taps * 2, rows, columns], and scaled
// by mask[batch, sets * taps, rows, columns]. All tensors have their channels second.
Value deformable_conv(Value x, Value weight, Value offsets, std::optional<Value> mask, const op::Conv& options);

}  // namespace ingot
