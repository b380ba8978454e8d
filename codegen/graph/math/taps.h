// What interpolation and sampling share: which elements are read for a coordinate, and their weights.
#pragma once

#include <vector>

#include "codegen/graph/build.h"

namespace ingot {

// An element to read, as a whole number in a float, and its weight.
struct Tap {
  Value position;
  Value weight;
};
using Taps = std::vector<Tap>;

// The two pieces of Keys' cubic with sharpness `a`, for distances below 1 and from 1 to 2.
Value cubic_near(Value x, double a);
Value cubic_far(Value x, double a);

Taps linear_taps(Value whole, Value fraction);
Taps cubic_taps(Value whole, Value fraction);
Value clamped_index(Value position, Expr size);

}  // namespace ingot
