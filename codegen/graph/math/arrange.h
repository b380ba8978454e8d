// Slicing, padding and other rearrangements of elements.
#pragma once

#include <functional>
#include <vector>

#include "codegen/graph/build.h"

namespace ingot {

// A negative position counts from the end.
Expr from_end(Expr position, Expr size);
// Python's x[from:to:step], for a positive step.
Value slice_by_bounds(Value x, size_t axis, Expr from, Expr to, Expr step = 1);
Value flip(Value x, const Axes& axes);
Value roll(Value x, const Axes& axes, const std::vector<Expr>& shifts);
// x repeated along each axis. The shorter of its shape and `times` gets leading ones.
Value tile(Value x, Shape times);
// Each element repeated `times` times in a row.
Value repeat_each(Value x, size_t axis, Expr times);

// The two axes give way to a last one, along the diagonal that lies `offset` above the main one.
Value diagonal(Value x, Expr offset, size_t first, size_t second);
// The reverse, with zeros off the diagonal.
Value embed_diagonal(Value x, Expr offset, size_t first, size_t second);
// Zeros on the other side of a diagonal of the last two axes.
Value triangle(Value x, Expr offset, bool upper);

enum class PadMode : uint8_t { kConstant, kEdge, kReflect, kWrap };
// A negative amount cuts.
struct Padding {
  size_t axis;
  Expr before;
  Expr after;
};
Value pad(Value x, const std::vector<Padding>& amounts, PadMode mode, Value fill);

// [..., channels, height, width] with blocks of factor x factor pixels taken from the channels, or put into them.
Value depth_to_space(Value x, Expr factor);
Value space_to_depth(Value x, Expr factor);

// The same bytes as another type. The last axis grows or shrinks with the width.
Value reinterpreted(Value x, DType dtype);

}  // namespace ingot
