#include "codegen/graph/math/indexing.h"

#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/support/error.h"

namespace ingot {

Selection select_by_tensors(Value x, OptionalValues indices, bool negative_wraps) {
  require(indices.size() <= x.rank(), "it has more indices than axes");
  indices.resize(x.rank());
  Axes indexed;
  Values given;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const std::optional<Value>& index = indices[axis];
    if (!index) continue;

    indexed.push_back(axis);
    given.push_back(*index);
  }
  require(!given.empty(), "it has no index");
  given = broadcast_all(given);
  const auto block_rank = static_cast<int>(given[0].rank());
  const auto block_start = static_cast<int>(indexed.back() - indexed[0] + 1 == indexed.size() ? indexed[0] : 0);

  Selection selection{{}, {{}, {}, negative_wraps}, {}};
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (!indices[axis]) selection.shape.push_back(x.size(axis));
  }
  selection.shape.insert(selection.shape.begin() + block_start, given[0].shape().begin(), given[0].shape().end());
  Index rest = axis_variables(selection.shape);
  const Index block(rest.begin() + block_start, rest.begin() + block_start + block_rank);
  rest.erase(rest.begin() + block_start, rest.begin() + block_start + block_rank);
  for (size_t axis = 0, kept = 0; axis < x.rank(); ++axis) {
    const size_t count = selection.positions.size();
    selection.lookup.index.push_back(indices[axis] ? lookup_variable(count, x.size(axis)) : rest[kept++]);
    if (!indices[axis]) continue;
    selection.lookup.bounds.push_back(x.size(axis));
    selection.positions.push_back(view(given[count], selection.shape, block));
  }
  return selection;
}

Selection select_slices(Value x, size_t axis, Value index, bool negative_wraps) {
  OptionalValues indices(axis);
  indices.emplace_back(index);
  return select_by_tensors(x, indices, negative_wraps);
}

Selection select_along(Value x, size_t axis, Value index, bool negative_wraps) {
  require(index.rank() == x.rank(), "its index must have the tensor's rank");
  for (size_t other = 0; other < x.rank(); ++other) {
    if (other != axis)
      x.graph->require_at_run_time(at_least(x.size(other), index.size(other)),
                                   "an index tensor must not be larger than what it indexes");
  }
  op::Lookup lookup{axis_variables(index.shape()), {x.size(axis)}, negative_wraps};
  lookup.index[axis] = lookup_variable(0, x.size(axis));
  return {index.shape(), lookup, {index}};
}

Value take(Value x, const Selection& selection) {
  return gather(x, selection.shape, selection.lookup, selection.positions);
}

Value put(Value x, const Selection& selection, Value values, Combine combine) {
  while (values.rank() > selection.shape.size()) values = pick(values, 0, 0);
  return scatter(x, broadcast_to(cast(values, x.dtype()), selection.shape), selection.lookup, selection.positions,
                 combine);
}

Value take_along(Value x, size_t axis, Value index) {
  const Value positions = at_least_vector(index);
  x = at_least_vector(x);
  return reshape(take(x, select_along(x, axis, positions)), index.shape());
}

Value take_slices(Value x, size_t axis, Value index) { return take(x, select_slices(x, axis, index)); }
Value take_at(Value x, const OptionalValues& indices) { return take(x, select_by_tensors(x, indices, false)); }

Value put_along(Value x, size_t axis, Value index, Value values, Combine combine) {
  return scatter(x, broadcast_to(values, index.shape()), select_along(x, axis, index).lookup, {index}, combine);
}

Value put_at(Value x, const OptionalValues& indices, Value values, Combine combine) {
  return put(x, select_by_tensors(x, indices, false), values, combine);
}

Value spread_by_mask(Value mask, Value source) {
  const Value order = scan(Combine::kSum, cast(flattened(mask), DType::kI64), 0);
  Shape readable = source.shape();
  // The elements outside the mask read the first slice, which an empty source lacks.
  const bool may_be_empty = mask.graph->is_counted(readable[0]);
  if (may_be_empty) readable[0] = readable[0] + 1;
  Index at = axis_variables(readable);
  at[0] = at[0] - 1;
  if (may_be_empty) source = view(source, readable, at, at_least(at[0], 0));
  return take_slices(source, 0, where(mask, reshape(order, mask.shape()) - (may_be_empty ? 0 : 1), 0));
}

Value one_hot(Value classes, Expr count) {
  const Index at = axis_variables({count, count});
  return take_slices(formula(*classes.graph, DType::kI64, {count, count}, equal(at[0], at[1])), 0, classes);
}

}  // namespace ingot
