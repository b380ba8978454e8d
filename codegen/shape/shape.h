#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/shape/expr.h"

namespace ingot {

using Shape = std::vector<Expr>;
// One position for each axis of a tensor.
using Index = std::vector<Expr>;
using Axes = std::vector<size_t>;

Expr element_count(const Shape& shape);
// Refuses a shape that has fewer than `count` axes.
void require_axes(const Shape& shape, size_t count);
Shape without_last(const Shape& shape, size_t count);
// The sizes or positions of those axes.
Shape at_axes(const Shape& all, const Axes& axes);
Shape to_shape(const std::vector<int64_t>& sizes);
std::optional<std::vector<int64_t>> static_sizes(const Shape& shape);

// The variable that stands for a position along an axis: i0, i1 and so on.
std::string axis_name(size_t axis);
Index axis_variables(const Shape& shape);
// Gives the axis variables the values in `index`.
Substitution at_index(const Index& index);

// Row-major offset of an index, and the reverse.
Expr flatten(const Index& index, const Shape& shape);
Index unflatten(Expr offset, const Shape& shape);

// The other position of the same even and odd pair.
inline Expr neighbour_of(Expr position) { return position + 1 - 2 * mod(position, 2); }

// An offset written as start + the sum of strides[axis] * position.
struct Strided {
  Expr start;
  std::vector<Expr> strides;
};
std::optional<Strided> as_strided(Expr offset, size_t rank);

// A run-time size, and where its value comes from.
struct SizeVariable {
  Expr symbol;
  int64_t example;  // Its value at export, which guides choices but never correctness.
  int input;        // -1 for a loop's step, and for a size that depends on data.
  int axis;         // -1 where the input is itself an integer.
  // That input's size is scale * symbol + offset.
  int64_t scale = 1;
  int64_t offset = 0;

  const std::string& name() const { return symbol.atom()->name; }
};

int64_t example_value(Expr e, const std::vector<SizeVariable>& sizes);

// A condition on the sizes that each run checks.
struct Requirement {
  Expr condition;
  std::string reason;
};

// An output's axis whose size depends on data.
struct CountedAxis {
  int output;
  int axis;
};

// The state that holds the random generator's seed, and its count of draws.
inline constexpr const char* kGeneratorState = "ingot.random";

}  // namespace ingot
