// Reading and writing at positions that tensors hold.
#pragma once

#include <optional>
#include <vector>

#include "codegen/graph/build.h"

namespace ingot {

using OptionalValues = std::vector<std::optional<Value>>;

// Elements of a tensor, arranged in a shape of their own.
struct Selection {
  Shape shape;
  op::Lookup lookup;
  Values positions;
};

// NumPy's advanced indexing: the index tensors broadcast together, and their axes stand where the indexed axes
// stood, or first if those are not adjacent.
Selection select_by_tensors(Value x, OptionalValues indices, bool negative_wraps);
// Whole slices across one axis, for an index of any rank.
Selection select_slices(Value x, size_t axis, Value index, bool negative_wraps = false);
// One element for each of the index's: its own position, but for the given axis.
Selection select_along(Value x, size_t axis, Value index, bool negative_wraps = false);

Value take(Value x, const Selection& selection);
// The values broadcast to the selection.
Value put(Value x, const Selection& selection, Value values, Combine combine);

// Shorthand for positions that are not negative.
Value take_along(Value x, size_t axis, Value index);
Value take_slices(Value x, size_t axis, Value index);
Value take_at(Value x, const OptionalValues& indices);
Value put_along(Value x, size_t axis, Value index, Value values, Combine combine);
Value put_at(Value x, const OptionalValues& indices, Value values, Combine combine);

// The next slices of `source`, in order, wherever the mask holds.
Value spread_by_mask(Value mask, Value source);
// A class out of range is reported.
Value one_hot(Value classes, Expr count);

}  // namespace ingot
