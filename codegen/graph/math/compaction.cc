#include "codegen/graph/math/compaction.h"

#include "codegen/graph/control.h"
#include "codegen/graph/counts.h"
#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/reductions.h"

namespace ingot {

namespace {

// Stable sorts by each column, from the last to the first.
Value lexical_order(Value rows) {
  const Expr columns = rows.size(1);
  return repeat(*rows.graph, columns, {positions(*rows.graph, {rows.size(0)}, 0)}, [&](Expr step, const Values& order) {
    const Value keys = take_slices(at_step(transpose(rows, 0, 1), columns - 1 - step), 0, order[0]);
    return Values{take_slices(order[0], 0, argsort(keys, 0, false))};
  })[0];
}

}  // namespace

Value true_places(Value mask) {
  mask = cast(mask, DType::kBool);
  const Value ones = cast(mask, DType::kI64);
  const Expr count = add_count(reduce_last(Combine::kSum, ones), mask.size(0));
  const Value seen = scan(Combine::kSum, ones, 0);
  const Value at = positions(*mask.graph, mask.shape(), 0);
  // The other places fill the result from its end, so that no two are written to one element.
  const Value passed_over = at - seen;
  const Value from_end = number_like(at, mask.size(0) - 1) - passed_over;
  const Value all = put_at(constant_like(at, 0.0), {where(mask, seen - 1, from_end)}, at, Combine::kReplace);
  return view(all, {count}, axis_variables({count}));
}

Values true_coordinates(Value mask) {
  Value rest = true_places(flattened(mask));
  Values coordinates(mask.rank(), rest);
  for (size_t axis = mask.rank(); axis-- > 1;) {
    const Value size = number_like(rest, max(mask.size(axis), 1));
    coordinates[axis] = apply(ScalarOp::remainder, {rest, size});
    coordinates[0] = rest = apply(ScalarOp::floor_divide, {rest, size});
  }
  return coordinates;
}

Distinct distinct_slices(Value x, bool only_neighbours) {
  const Value at = positions(*x.graph, {x.size(0)}, 0);
  const Value rows = reshape(x, {x.size(0), element_count(Shape(x.shape().begin() + 1, x.shape().end()))});
  const Value order = only_neighbours ? at : lexical_order(rows);
  const Value sorted = take_slices(rows, 0, order);
  const Index own = axis_variables(sorted.shape());
  const Value earlier = view(sorted, sorted.shape(), {max(own[0] - 1, 0), own[1]});
  const Value differs = sum(apply(ScalarOp::not_equal, {sorted, earlier}), {1});
  const Value is_first = either(differs, is_equal(at, 0));
  const Value first_places = take_slices(order, 0, true_places(is_first));
  const Value group = scan(Combine::kSum, cast(is_first, DType::kI64), 0) - 1;
  const Value zeros = constant_like(at, 0.0);
  const Value counts = put_at(zeros, {group}, constant_like(at, 1.0), Combine::kSum);
  return {take_slices(x, 0, first_places), first_places, put_at(zeros, {order}, group, Combine::kReplace),
          view(counts, first_places.shape(), axis_variables(first_places.shape()))};
}

Value count_by_value(Value x, Value weights, Expr least_size) {
  const Value values = cast(x, DType::kI64);
  const Value past_largest = reduce_last(Combine::kMax, values + 1);
  const Range range = {least_size.range().low, Range::kUnbounded};
  const std::optional<Expr> bound = byte_size(x.dtype()) == 1 ? std::optional(max(least_size, 256)) : std::nullopt;
  const Expr size = add_count(larger(past_largest, number_like(past_largest, least_size)), bound, range);
  return put_at(constant(*x.graph, weights.dtype(), {size}, 0.0), {values}, weights, Combine::kSum);
}

}  // namespace ingot
