#include "codegen/graph/math/ordering.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "codegen/graph/combine.h"
#include "codegen/graph/math/axes.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/reductions.h"

namespace ingot {

namespace {

// How many neighbours a search for the first k of a row judges by their best; 0 where a sort costs less.
int64_t chunk_length(Value x, Expr k) {
  constexpr int64_t kShortRow = 256;
  constexpr int64_t kSortedByOneBlock = 4096;
  constexpr int64_t kFewElements = 1 << 19;
  const auto example = [&](Expr e) { return example_value(e, x.graph->sizes); };
  const int64_t width = example(x.shape().back());
  const int64_t ratio = width / std::max<int64_t>(example(k), 1);
  if (width <= kShortRow || ratio < 32 ||
      (width <= kSortedByOneBlock && example(element_count(x.shape())) < kFewElements))
    return 0;
  return std::clamp(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::sqrt(ratio)))), int64_t{8},
                    int64_t{128});
}

// NaN sorts as the largest value, but wins a minimum.
Value best_of_chunks(Value chunks, bool largest) {
  if (largest || !is_float(chunks.dtype())) return reduce_last(largest ? Combine::kMax : Combine::kMin, chunks);
  const Value least = reduce_last(Combine::kMin, where(is_nan(chunks), HUGE_VAL, chunks));
  return where(reduce_last(Combine::kProduct, is_nan(chunks)), NAN, least);
}

// The first k of a row lie in its best k chunks. Those are searched in their own order, which keeps ties stable.
Value first_places(Value x, Expr k, bool largest) {
  const size_t last = x.rank() - 1;
  const int64_t length = chunk_length(x, k);
  if (length == 0) return slice(argsort(x, last, largest), last, 0, k);
  const Expr count = ceil_div(x.size(last), length);
  const Scalar worst =
      !largest && is_float(x.dtype()) ? Scalar(NAN) : identity_of(largest ? Combine::kMax : Combine::kMin, x.dtype());
  const Value best = best_of_chunks(windows(x, last, {{length, count, length}}, worst), largest);
  const Value chosen = sorted_with_order(first_places(best, min(k, count), largest), last, false)[0];
  const Value spread = unsqueeze(chosen, last + 1) * static_cast<double>(length) + positions(*x.graph, {length}, 0);
  Shape shape = x.shape();
  shape[last] = chosen.size(last) * length;
  const Value places = reshape(spread, shape);
  const Value final_place = number_like(places, x.size(last) - 1);
  const Value elements = take_along(x, last, smaller(places, final_place));
  const Value candidates = where(is_at_most(places, final_place), elements, constant_like(elements, worst));
  return take_along(places, last, first_places(candidates, k, largest));
}

}  // namespace

Values sorted_with_order(Value x, size_t axis, bool descending) {
  const Value order = argsort(x, axis, descending);
  return {take_along(x, axis, order), order};
}

Values top_k(Value x, size_t axis, Expr k, bool largest) {
  if (x.rank() == 0) return sorted_with_order(x, axis, largest);
  x.graph->require_at_run_time(at_least(x.size(axis), k), "topk's k must not exceed its axis");
  const size_t last = x.rank() - 1;
  const Value order = move_axis(first_places(move_axis(x, axis, last), k, largest), last, axis);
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

// By doubling, since measuring a whole row from its largest element would lose the early, small sums.
Value running_log_sum(Value x, size_t axis) {
  if (x.rank() == 0) return x;
  for (const int64_t distance : powers_of_two_within(*x.graph, x.size(axis) - 1)) {
    Index earlier = axis_variables(x.shape());
    earlier[axis] = earlier[axis] - distance;
    x = log_add_exp(x, padded_view(x, x.shape(), earlier, at_least(earlier[axis], 0), -HUGE_VAL));
  }
  return x;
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
