#include "codegen/graph/math/arrange.h"

#include <algorithm>
#include <map>

#include "codegen/graph/math/elementwise.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

// Python's rule for a slice bound: negative counts from the end, and the result is clamped.
Expr slice_bound(const Graph& graph, Expr bound, Expr size) {
  if (bound.range().low >= Range::kUnbounded / 2) return size;
  if (bound.range().high <= -Range::kUnbounded / 2) return 0;
  // This form shows that the result is bounded.
  if (graph.is_counted(bound)) return min(max(from_end(bound, size), 0), size);
  return select(less(bound, 0), max(bound + size, 0), min(bound, size));
}

// Splits the last three axes into `parts`, puts those in another order, and joins them as `joined`.
Value shuffle(Value x, const Shape& parts, const Axes& order, const Shape& joined) {
  Shape result = without_last(x.shape(), 3);
  Shape split = {element_count(result)};
  split.insert(split.end(), parts.begin(), parts.end());
  result.insert(result.end(), joined.begin(), joined.end());
  return reshape(permute(reshape(x, split), order), result);
}

}  // namespace

Value reinterpreted(Value x, DType dtype) {
  static const std::map<int, DType> kUnsigned = {{1, DType::kU8}, {2, DType::kU16}, {4, DType::kU32}, {8, DType::kI64}};
  const int from = byte_size(x.dtype());
  const int to = byte_size(dtype);
  if (from == to) return bit_cast(x, dtype);
  const int ratio = std::max(from, to) / std::min(from, to);
  const Value shifts = formula(*x.graph, DType::kI64, {ratio}, axis_variables({ratio})[0] * 8 * std::min(from, to));
  const Value bits = cast(bit_cast(x, kUnsigned.at(from)), DType::kI64);
  Shape shape = x.shape();
  require_axes(shape, 1);
  shape.back() = floor_div(shape.back() * from, to);
  if (to < from)
    return bit_cast(
        cast(reshape(apply(ScalarOp::shift_right, {unsqueeze(bits, x.rank()), shifts}), shape), kUnsigned.at(to)),
        dtype);
  shape.emplace_back(ratio);
  return bit_cast(
      cast(reduce_last(Combine::kSum, apply(ScalarOp::shift_left, {reshape(bits, shape), shifts})), kUnsigned.at(to)),
      dtype);
}

Expr from_end(Expr position, Expr size) { return position + less(position, 0) * size; }

Value slice_by_bounds(Value x, size_t axis, Expr from, Expr to, Expr step) {
  const Expr start = slice_bound(*x.graph, from, x.size(axis));
  return slice(x, axis, start, max(ceil_div(slice_bound(*x.graph, to, x.size(axis)) - start, step), 0), step);
}

Value flip(Value x, const Axes& axes) {
  Index index = axis_variables(x.shape());
  for (const size_t axis : axes) index.at(axis) = x.size(axis) - 1 - index[axis];
  return view(x, x.shape(), index);
}

Value roll(Value x, const Axes& axes, const std::vector<Expr>& shifts) {
  if (element_count(x.shape()) == 0) return x;
  Index index = axis_variables(x.shape());
  for (size_t i = 0; i < axes.size(); ++i) index[axes[i]] = mod(index[axes[i]] - shifts.at(i), x.size(axes[i]));
  return view(x, x.shape(), index);
}

Value tile(Value x, Shape times) {
  while (x.rank() < times.size()) x = unsqueeze(x, 0);
  times.insert(times.begin(), x.rank() - times.size(), 1);
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) shape.push_back(x.size(axis) * times[axis]);
  Index index = axis_variables(shape);
  for (size_t axis = 0; axis < x.rank(); ++axis) index[axis] = x.size(axis) == 0 ? 0 : mod(index[axis], x.size(axis));
  return view(x, shape, index);
}

Value repeat_each(Value x, size_t axis, Expr times) {
  Shape shape = x.shape();
  shape.at(axis) = shape[axis] * times;
  Index index = axis_variables(shape);
  index[axis] = times == 0 ? 0 : floor_div(index[axis], times);
  return view(x, shape, index);
}

Value diagonal(Value x, Expr offset, size_t first, size_t second) {
  const Expr down = max(-offset, 0);
  const Expr across = max(offset, 0);
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (axis != first && axis != second) shape.push_back(x.size(axis));
  }
  shape.push_back(max(min(x.size(first) - down, x.size(second) - across), 0));
  const Index at = axis_variables(shape);
  Index index;
  for (size_t axis = 0, kept = 0; axis < x.rank(); ++axis) {
    index.push_back(axis == first ? at.back() + down : (axis == second ? at.back() + across : at[kept++]));
  }
  return view(x, shape, index);
}

Value embed_diagonal(Value x, Expr offset, size_t first, size_t second) {
  Shape shape = without_last(x.shape(), 1);
  for (const size_t axis : {std::min(first, second), std::max(first, second)}) {
    require_axes(shape, axis);
    shape.insert(shape.begin() + static_cast<int>(axis), x.shape().back() + max(offset, -offset));
  }
  const Index at = axis_variables(shape);
  Index index;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis != first && axis != second) index.push_back(at[axis]);
  }
  index.push_back(min(at[first], at[second]));
  return view(x, shape, index, equal(at[second] - at[first], offset));
}

Value triangle(Value x, Expr offset, bool upper) {
  require(x.rank() >= 2, "it needs a matrix");
  const Index at = axis_variables(x.shape());
  const Expr above = at[x.rank() - 1] - at[x.rank() - 2] - offset;
  return where(formula(*x.graph, DType::kBool, x.shape(), at_least(upper ? above : -above, 0)), x,
               constant_like(x, 0.0));
}

Value pad(Value x, const std::vector<Padding>& amounts, PadMode mode, Value fill) {
  Graph& graph = *x.graph;
  Shape shape = x.shape();
  for (const auto& [axis, before, after] : amounts) shape.at(axis) = shape.at(axis) + before + after;
  Index index = axis_variables(shape);
  Expr valid = 1;
  for (const auto& [axis, before, after] : amounts) {
    const Expr size = x.size(axis);
    const Expr at = index[axis] - before;
    if (mode == PadMode::kConstant) {
      index[axis] = at;
      valid = both(valid, both(at_least(at, 0), less(at, size)));
    } else if (mode == PadMode::kEdge) {
      graph.require_at_run_time(at_least(size, 1), "an empty axis cannot be padded with its edge");
      index[axis] = min(max(at, 0), size - 1);
    } else if (mode == PadMode::kReflect) {
      graph.require_at_run_time(less(max(before, after), size), "reflected padding must be smaller than its axis");
      index[axis] = min(max(at, -at), 2 * (size - 1) - at);
    } else {
      const Expr cut = max(-before, 0);
      index[axis] = cut + mod(at - cut, size - cut - max(-after, 0));
    }
  }
  const Value inside = view(x, shape, index, valid);
  return is_constant(fill, 0) ? inside : where(formula(graph, DType::kBool, shape, valid), inside, fill);
}

Value depth_to_space(Value x, Expr factor) {
  require_axes(x.shape(), 3);
  const auto size = x.shape().end();
  const Expr channels = floor_div(size[-3], factor * factor);
  return shuffle(x, {channels, factor, factor, size[-2], size[-1]}, {0, 1, 4, 2, 5, 3},
                 {channels, size[-2] * factor, size[-1] * factor});
}

Value space_to_depth(Value x, Expr factor) {
  require_axes(x.shape(), 3);
  const auto size = x.shape().end();
  const Expr height = floor_div(size[-2], factor);
  const Expr width = floor_div(size[-1], factor);
  return shuffle(x, {size[-3], height, factor, width, factor}, {0, 1, 3, 5, 2, 4},
                 {size[-3] * factor * factor, height, width});
}

}  // namespace ingot
