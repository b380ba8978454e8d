// Interpolation, one axis at a time.
#pragma once

#include "codegen/graph/build.h"

namespace ingot {

struct Resize {
  size_t axis;
  Expr in;
  Expr out;
  double factor;  // What the caller asked for, or 0 where the sizes decide.
  bool align_corners;
};

// Output i reads the element that holds (i + offset) / factor.
Value resize_nearest(Value x, const Resize& resize, double offset);
// Linear or cubic.
Value resize_blended(Value x, const Resize& resize, bool cubic);
// When shrinking, the filter widens to cover every input element. A radius of 1 is linear, 2 cubic and 3 Lanczos.
Value resize_antialiased(Value x, const Resize& resize, int radius);

}  // namespace ingot
