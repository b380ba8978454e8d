// Scans, sorting, and what follows from sorted order.
#include <cmath>

#include "codegen/frontends/pt2/operators/common.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/math/ordering.h"

namespace ingot {
namespace {

size_t own_axis(const Call& call) { return call.axis("dim", call.self().rank(), -1); }

Values running_extreme(const Call& call, Combine combine) {
  const Value x = at_least_vector(call.self());
  const size_t axis = own_axis(call);
  const Value best = scan(combine, x, axis);
  const Value leads = either(is_equal(x, best), is_nan(x));
  const Value place = scan(Combine::kMax, where(leads, positions(call.graph(), x.shape(), axis), 0), axis);
  return {reshape(best, call.self().shape()), reshape(place, call.self().shape())};
}

Values sort(const Call& call) {
  call.ignore("stable");
  return sorted_with_order(call.self(), own_axis(call), call.flag("descending"));
}

Values top_k_call(const Call& call) {
  call.ignore("sorted");
  return top_k(call.self(), own_axis(call), call.size("k"), call.flag("largest", true));
}

// Each row's element of the given rank, and its place.
Values ranked(const Call& call, Value x, size_t axis, Value rank) {
  call.ignore("keepdim");
  Shape shape = x.shape();
  shape[axis] = 1;
  const Value place = take_along(argsort(x, axis, false), axis, broadcast_to(rank, shape));
  return {reshape(take_along(x, axis, place), call.result().shape), reshape(place, call.result().shape)};
}

Value count_of_numbers(Value x, size_t axis) { return sum(cast(logical_not(is_nan(x)), DType::kI64), {axis}, true); }

Values median(const Call& call, bool skips_nan) {
  const Value x = call.has("dim") ? at_least_vector(call.self()) : flattened(call.self());
  const size_t axis = call.axis("dim", x.rank(), 0);
  if (!call.has("dim") && x.size(0) == 0) return {constant(call.graph(), DType::kF64, {}, NAN)};
  // NaN sorts last, so the first of them has the rank that follows the numbers.
  const Value numbers = count_of_numbers(x, axis);
  const Value middle = apply(ScalarOp::trunc_div, {numbers - 1, constant_like(numbers, 2.0)});
  return ranked(call, x, axis,
                skips_nan ? middle : where(is_less(numbers, number_like(numbers, x.size(axis))), numbers, middle));
}

// The smallest of the most frequent values, at its last place.
Values most_frequent(const Call& call) {
  const Value x = at_least_vector(call.self());
  const size_t last = x.rank() - 1;
  const Value sorted = sorted_with_order(move_axis(x, own_axis(call), last), last, false)[0];
  const Value ends = count_below(sorted, sorted, true);
  const Value longest = reduce(Combine::kArgMax, ends - count_below(sorted, sorted, false), {last}, true);
  return ranked(call, x, own_axis(call), move_axis(take_along(ends, last, longest) - 1, last, own_axis(call)));
}

Value quantile(const Call& call, bool skips_nan) {
  call.ignore("keepdim");
  const Value given = call.has("dim") ? at_least_vector(call.self()) : flattened(call.self());
  const size_t last = given.rank() - 1;
  const Value x = sorted_with_order(move_axis(given, call.axis("dim", given.rank(), 0), last), last, false)[0];
  const Value numbers = cast(count_of_numbers(x, last), x.dtype());
  const Value size = number_like(x, x.size(last));
  Value rank = flattened(call.operand("q", x.dtype())) * clamp_below(numbers - 1, 0);
  if (!skips_nan) rank = where(is_less(numbers, size), size - 1, rank);
  const auto rounded = [&](ScalarOp op) { return take_along(x, last, cast(unary(op, rank), DType::kI64)); };
  const Value low = rounded(ScalarOp::floor);
  const Value high = rounded(ScalarOp::ceil);
  const std::map<std::string, Value> by_mode = {{"lower", low},
                                                {"higher", high},
                                                {"nearest", rounded(ScalarOp::round)},
                                                {"midpoint", low + (high - low) * 0.5},
                                                {"linear", low + (high - low) * (rank - floor_of(rank))}};
  const std::string mode = call.text("interpolation", "linear");
  require(by_mode.contains(mode), "the interpolation '{}' is unknown", mode);
  return reshape(move_axis(by_mode.at(mode), last, 0), call.result().shape);
}

Value search(const Call& call, size_t of_sorted, size_t of_values) {
  call.ignore("out_int32");
  const DType type = Call::common_type({call.at(0), call.at(1)});
  Value sorted = call.as_tensor(call.at(of_sorted), type);
  if (call.has("sorter")) sorted = take_along(sorted, sorted.rank() - 1, call.tensor("sorter"));
  const bool right = call.flag("right");
  return count_below(sorted, call.as_tensor(call.at(of_values), type), call.text("side") == "right" || right);
}

Value is_in(const Call& call) {
  call.ignore("assume_unique");
  const DType type = Call::common_type({call.at(0), call.at(1)});
  const Value x = call.as_tensor(call.at(0), type);
  const Value found = sum(is_equal(unsqueeze(x, x.rank()), flattened(call.as_tensor(call.at(1), type))), {x.rank()});
  return call.flag("invert") ? logical_not(found) : found;
}

Value histogram(const Call& call) {
  const Value x = flattened(is_float(call.result_dtype()) ? wide_self(call) : cast(call.self(), DType::kF64));
  const bool spans_data = call.real("min", 0) == call.real("max", 0) && x.size(0) != 0;
  Value low = spans_data ? reduce_last(Combine::kMin, x) : call.operand("min", x.dtype(), 0);
  Value high = spans_data ? reduce_last(Combine::kMax, x) : call.operand("max", x.dtype(), 0);
  const Value margin = cast(is_equal(low, high), x.dtype());
  low = low - margin;
  high = high + margin;
  const Value counts = constant(call.graph(), DType::kI64, {call.size("bins", 100)}, 0.0);
  const Value bins = number_like(x, counts.size(0));
  const Value inside = both(is_at_most(low, x), is_at_most(x, high));
  const Value bin = where(inside, smaller((x - low) * bins / (high - low), bins - 1), 0);
  return put_at(counts, {cast(bin, DType::kI64)}, inside, Combine::kSum);
}

// Where the elements that are not zero lie, cut or padded to a fixed count.
Value fixed_count_nonzero(const Call& call) {
  const Value x = call.self();
  const Value seen = scan(Combine::kSum, cast(cast(flattened(x), DType::kBool), DType::kI64), 0);
  const Value offset = count_below(seen, positions(call.graph(), {call.size("size"), 1}, 0), true);
  const Value fill = call.operand("fill_value", DType::kI64, -1);
  if (x.rank() == 0 || seen.size(0) == 0) return broadcast_to(fill, call.result().shape);
  Values columns(x.rank());
  Value rest = offset;
  for (size_t axis = x.rank(); axis-- > 0;) {
    columns[axis] = apply(ScalarOp::remainder, {rest, number_like(rest, x.size(axis))});
    rest = apply(ScalarOp::floor_divide, {rest, number_like(rest, x.size(axis))});
  }
  return where(is_less(offset, number_like(offset, seen.size(0))), concat(columns, 1), fill);
}

}  // namespace

void add_ordering_operators(OperatorTable& table) {
  table.add("cumsum", [](const Call& c) { return scan(Combine::kSum, operand(c, 0), own_axis(c)); });
  table.add("cumprod", [](const Call& c) { return scan(Combine::kProduct, operand(c, 0), own_axis(c)); });
  table.add_multiple("cummax", [](const Call& c) { return running_extreme(c, Combine::kMax); });
  table.add_multiple("cummin", [](const Call& c) { return running_extreme(c, Combine::kMin); });
  table.add("logcumsumexp _logcumsumexp", [](const Call& c) { return running_log_sum(wide_self(c), own_axis(c)); });
  table.add_multiple("sort", sort);
  table.add("argsort", [](const Call& c) { return sort(c)[1]; });
  table.add("msort", [](const Call& c) { return sorted_with_order(c.self(), 0, false)[0]; });
  table.add_multiple("topk", top_k_call);
  table.add_multiple("kthvalue", [](const Call& c) {
    return ranked(c, at_least_vector(c.self()), own_axis(c), c.operand("k", DType::kI64) - 1);
  });
  table.add_multiple("median", [](const Call& c) { return median(c, false); });
  table.add_multiple("nanmedian", [](const Call& c) { return median(c, true); });
  table.add_multiple("mode", most_frequent);
  table.add("quantile", [](const Call& c) { return quantile(c, false); });
  table.add("nanquantile", [](const Call& c) { return quantile(c, true); });
  table.add("searchsorted", [](const Call& c) { return search(c, 0, 1); });
  table.add("bucketize", [](const Call& c) { return search(c, 1, 0); });
  table.add("isin", is_in);
  table.add("histc", histogram);
  table.add("nonzero_static", fixed_count_nonzero);
}

}  // namespace ingot
