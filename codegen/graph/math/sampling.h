// Reading an image at coordinates that a tensor holds.
#pragma once

#include "codegen/graph/build.h"

namespace ingot {

struct Sampling {
  enum Mode : uint8_t { kLinear, kNearest, kCubic };
  enum Outside : uint8_t { kZeros, kBorder, kReflection };

  Mode mode;
  Outside outside;
  bool align_corners;
  bool in_pixels = false;  // Coordinates count pixels, in place of running from -1 to 1.
};

// image[batch, channels, spatial...] at grid[batch, places..., coordinates], which run from -1 to 1, last axis first.
Value grid_sample(Value image, Value grid, const Sampling& options);
// The grid that each of the matrices in theta makes of an image with these spatial sizes.
Value affine_grid(Value theta, const Shape& image, bool align_corners);

}  // namespace ingot
