// Results whose size depends on data.
#pragma once

#include <optional>

#include "codegen/graph/build.h"

namespace ingot {

// Where a vector is not zero, in order.
Value true_places(Value mask);
// The same for any rank: a vector of positions for each axis.
Values true_coordinates(Value mask);

struct Distinct {
  Value slices;
  Value first_places;
  Value inverse;  // Which of the distinct slices each given one is.
  Value counts;
};

// The distinct slices along the first axis, in order of their values. With `only_neighbours`, each run of equal ones.
Distinct distinct_slices(Value x, bool only_neighbours);

// For each number up to the largest in x, the sum of the weights that go with it.
Value count_by_value(Value x, Value weights, Expr least_size);

}  // namespace ingot
