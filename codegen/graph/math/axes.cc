#include "codegen/graph/math/axes.h"

#include <algorithm>
#include <numeric>

#include "codegen/support/error.h"

namespace ingot {

Value positions(Graph& graph, const Shape& shape, size_t axis) {
  return formula(graph, DType::kI64, shape, axis_variables(shape).at(axis));
}

Value along_axis(Value vector, size_t axis, size_t rank) {
  Shape shape(rank, 1);
  shape.at(axis) = element_count(vector.shape());
  return reshape(vector, shape);
}

Value flattened(Value x) { return reshape(x, {element_count(x.shape())}); }
Value at_least_vector(Value x) { return x.rank() == 0 ? unsqueeze(x, 0) : x; }

Axes trailing_axes(size_t count, size_t rank) {
  require(count <= rank, "it works on more axes than there are");
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), rank - count);
  return axes;
}

Axes all_axes(Value x) { return trailing_axes(x.rank(), x.rank()); }

Axes all_axes_but(Value x, size_t kept) {
  Axes axes = all_axes(x);
  std::erase(axes, kept);
  return axes;
}

std::vector<int64_t> powers_of_two_within(Graph& graph, Expr size) {
  graph.require_at_run_time(at_least(INT32_MAX, size), "an axis that is searched must be shorter than 2^31");
  std::vector<int64_t> powers;
  for (int64_t power = 1; power <= std::min<int64_t>(size.range().high, INT32_MAX); power *= 2) powers.push_back(power);
  return powers;
}

Value channels_last(Value x, size_t spatial, const std::function<Value(Value)>& body) {
  require(x.rank() == spatial + 1 || x.rank() == spatial + 2, "its input has the wrong rank");
  if (x.rank() == spatial + 1) return pick(channels_last(unsqueeze(x, 0), spatial, body), 0, 0);
  return move_axis(body(move_axis(x, 1, spatial + 1)), spatial + 1, 1);
}

}  // namespace ingot
