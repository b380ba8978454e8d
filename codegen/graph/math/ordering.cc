#include "codegen/graph/math/ordering.h"

#include <ranges>

#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/indexing.h"

namespace ingot {

Values sorted_with_order(Value x, size_t axis, bool descending) {
  const Value order = argsort(x, axis, descending);
  return {take_along(x, axis, order), order};
}

Values top_k(Value x, size_t axis, Expr k, bool largest) {
  Value order = argsort(x, axis, largest);
  if (x.rank() > 0) {
    x.graph->require_at_run_time(at_least(x.size(axis), k), "topk's k must not exceed its axis");
    order = slice(order, axis, 0, k);
  }
  return {take_along(x, axis, order), order};
}

// A binary search, unrolled. Its tests are negated so that a NaN lands after every number.
Value count_below(Value sorted, Value values, bool or_equal) {
  const size_t last = sorted.rank() - 1;
  Value count = constant(*values.graph, DType::kI64, values.shape(), 0.0);
  const Value size = number_like(count, sorted.size(last));
  if (sorted.size(last) == 0) return count;
  // A sequence that may be empty gets an element to read, which changes nothing since the count stays at its size.
  const bool may_be_empty = sorted.size(last).range().low < 1;
  Shape readable = sorted.shape();
  readable[last] = max(readable[last], 1);
  const Index at = axis_variables(readable);
  const Value sequence = may_be_empty ? view(sorted, readable, at, less(at[last], sorted.size(last))) : sorted;
  const std::vector<int64_t> steps = powers_of_two_within(*values.graph, sorted.size(last));
  for (const int64_t step : std::views::reverse(steps)) {
    const Value next = smaller(count + static_cast<double>(step), size);
    const Value place = may_be_empty ? clamp_below(next - 1, 0) : next - 1;
    const Value element = last == 0 ? take_slices(sequence, 0, place) : take_along(sequence, last, place);
    count = where(or_equal ? is_less(values, element) : is_at_most(values, element), count, next);
  }
  return count;
}

Value triangle_indices(Graph& graph, Expr rows, Expr columns, Expr offset, bool upper, Expr count) {
  const Expr edge = min(max(axis_variables({rows})[0] + offset + (upper ? 0 : 1), 0), columns);
  const Value ends = scan(Combine::kSum, formula(graph, DType::kI64, {rows}, upper ? columns - edge : edge), 0);
  const Value at = positions(graph, {1, count}, 1);
  const Value row = count_below(ends, at, true);
  const Value past_row = take_slices(formula(graph, DType::kI64, {rows}, upper ? columns : edge), 0, row);
  return count == 0 ? broadcast_to(at, {2, 0}) : concat({row, past_row - (take_slices(ends, 0, row) - at)}, 0);
}

}  // namespace ingot
