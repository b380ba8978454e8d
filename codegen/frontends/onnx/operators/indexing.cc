// Operators that read or write at positions held in tensors, and those that find positions.

#include "codegen/graph/math/indexing.h"
#include "codegen/frontends/onnx/operators/common.h"
#include "codegen/graph/math/arrange.h"
#include "codegen/graph/math/compaction.h"
#include "codegen/graph/math/ordering.h"

namespace ingot::onnx {
namespace {

Value gather_node(const Site& s) {
  const size_t axis = s.axis(s[0].rank(), 0);
  const std::optional<Expr> known = element_count(s[1].shape()) == 1 ? integer_formula(s[1]) : std::nullopt;
  const Selection selection = select_slices(s[0], axis, s[1], true);
  return known ? reshape(pick(s[0], axis, from_end(*known, s[0].size(axis))), selection.shape) : take(s[0], selection);
}

// The last axis of the indices has a coordinate for each of the axes that follow the batch's.
Selection by_coordinates(Value x, Value indices, size_t batch_axes) {
  const Shape places = without_last(indices.shape(), 1);
  require_axes(places, batch_axes);
  OptionalValues coordinates;
  for (size_t axis = 0; axis < batch_axes; ++axis) coordinates.emplace_back(positions(*x.graph, places, axis));
  for (int64_t i = 0; i < fixed_number(indices.shape().back()) && coordinates.size() <= x.rank(); ++i)
    coordinates.emplace_back(pick(indices, places.size(), i));
  return select_by_tensors(x, coordinates, true);
}

Value scattered(const Site& s, const Selection& selection) {
  constexpr Combine kByName[] = {Combine::kReplace, Combine::kSum, Combine::kProduct, Combine::kMax, Combine::kMin};
  const Combine combine = kByName[s.choice("reduction", "none add mul max min")];
  return put(combine == Combine::kReplace ? s[0] : s.wide(), selection, s[2], combine);
}

Value tensor_scatter(const Site& s) {
  const size_t axis = s.axis(s[0].rank(), -2);
  Value places = positions(s.graph(), s[1].shape(), axis);
  if (s.has(2)) places = places + along_axis(s[2], 0, places.rank());
  if (s.choice("mode", "linear circular") == 1)
    places = apply(ScalarOp::remainder, {places, number_like(places, s[0].size(axis))});
  return put_along(s[0], axis, places, s[1], Combine::kReplace);
}

Value one_hot_node(const Site& s) {
  const Expr given = s.number(1);
  const Expr depth = max(given.is_real() ? call("trunc", {given}) : given, 0);
  const size_t axis = s.axis(s[0].rank() + 1, -1);
  const Value classes = unsqueeze(cast(s[0], DType::kI64), axis);
  const Value own = along_axis(positions(s.graph(), {depth}, 0), axis, classes.rank());
  const Value wrapped = where(is_less(classes, 0), classes + number_like(classes, depth), classes);
  const Value off = pick(s[2], 0, 0);
  const Value on = pick(s[2], 0, 1);
  return where(is_equal(wrapped, own), on, off);
}

Value reverse_sequence(const Site& s) {
  const size_t time = s.axis(s[0].rank(), 0, "time_axis");
  const Value lengths = along_axis(s[1], s.axis(s[0].rank(), 1, "batch_axis"), s[0].rank());
  const Value at = positions(s.graph(), s[0].shape(), time);
  const Value mirrored = lengths - 1 - at;
  return take_along(s[0], time, where(is_less(at, lengths), mirrored, at));
}

Value nonzero(const Site& s) {
  Values rows = true_coordinates(at_least_vector(s[0]));
  for (Value& row : rows) row = unsqueeze(row, 0);
  return slice(concat(rows, 0), 0, 0, static_cast<int64_t>(s[0].rank()));
}

Values unique(const Site& s) {
  const size_t axis = s.has("axis") ? s.axis(s[0].rank(), 0) : 0;
  Distinct found = distinct_slices(s.has("axis") ? move_axis(s[0], axis, 0) : flattened(s[0]), false);
  if (!s.flag("sorted", true)) {
    const Value order = argsort(found.first_places, 0, false);
    found = {take_slices(found.slices, 0, order), take_slices(found.first_places, 0, order),
             take_slices(argsort(order, 0, false), 0, found.inverse), take_slices(found.counts, 0, order)};
  }
  return {move_axis(found.slices, 0, axis), found.first_places, found.inverse, found.counts};
}

}  // namespace

void add_indexing_operators(OperatorTable& table) {
  table.add("Gather", gather_node);
  table.add("GatherElements",
            [](const Site& s) { return take(s[0], select_along(s[0], s.axis(s[0].rank(), 0), s[1], true)); });
  table.add("GatherND",
            [](const Site& s) { return take(s[0], by_coordinates(s[0], s[1], s.integer("batch_dims", 0))); });
  table.add("Scatter ScatterElements",
            [](const Site& s) { return scattered(s, select_along(s[0], s.axis(s[0].rank(), 0), s[1], true)); });
  table.add("ScatterND", [](const Site& s) { return scattered(s, by_coordinates(s[0], s[1], 0)); });
  table.add("TensorScatter", tensor_scatter);
  table.add_typed("OneHot", one_hot_node);
  table.add("ReverseSequence", reverse_sequence);
  table.add_typed("NonZero", nonzero);
  table.add("Compress", [](const Site& s) {
    const Value x = s.has("axis") ? s[0] : flattened(s[0]);
    return take_slices(x, s.axis(x.rank(), 0), true_places(flattened(s[1])));
  });
  table.add_multiple("Unique", unique);
  table.add_multiple("TopK", [](const Site& s) {
    s.ignore("sorted");
    const size_t axis = s.axis(s[0].rank(), -1);
    const Expr k = s.numbers("k", 1).at(0);
    s.graph().require_at_run_time(both(at_least(k, 0), at_least(s[0].size(axis), k)),
                                  "TopK's k must lie within its axis");
    return top_k(s[0], axis, s.graph().is_counted(k) ? min(max(k, 0), s[0].size(axis)) : k, s.flag("largest", true));
  });
}

}  // namespace ingot::onnx
