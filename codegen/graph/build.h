// Builds graphs. Each function simplifies as it goes, so views compose and constants fold.
#pragma once

#include <optional>
#include <vector>

#include "codegen/graph/graph.h"

namespace ingot {

// A node together with its graph.
struct Value {
  Graph* graph = nullptr;
  NodeId id = -1;

  const Node& node() const { return (*graph)[id]; }
  const Node* operator->() const { return &node(); }
  DType dtype() const { return node().dtype; }
  const Shape& shape() const { return node().shape; }
  size_t rank() const { return shape().size(); }
  Expr size(size_t axis) const { return shape().at(axis); }
  Value input(size_t position) const { return {graph, node().inputs.at(position)}; }
  bool operator==(const Value&) const = default;
};

using Values = std::vector<Value>;

Value add_node(Graph& graph, Op op, const Values& inputs, DType dtype, Shape shape);
// The node's operation on new inputs, simplified.
Value rebuild(Graph& graph, const Node& node, const Values& inputs);

// Leaves.
Value constant(Graph& graph, DType dtype, Shape shape, Scalar value);
Value constant_like(Value x, Scalar value);
Value formula(Graph& graph, DType dtype, Shape shape, Expr value);
// Of floats, -0 is not 0.
bool is_constant(Value x, double value);
// It says "yes" when it cannot tell.
bool varies_along(Value x, size_t axis);
// The elements of an integer or boolean formula or constant.
std::optional<Expr> integer_formula(Value x);

// Views.
Value view(Value x, Shape shape, Index index, Expr valid = 1);
// Whether putting `index` into expressions has made them too long to keep, so that what lies between is better stored.
bool has_outgrown(const Index& composed, const Index& inner, const Index& index);
Value reshape(Value x, const Shape& shape);
// Axis i of the result is axis order[i] of x.
Value permute(Value x, const Axes& order);
Value transpose(Value x, size_t a, size_t b);
Value move_axis(Value x, size_t from, size_t to);
Value unsqueeze(Value x, size_t axis);
Value slice(Value x, size_t axis, Expr start, Expr length, Expr step = 1);
Value pick(Value x, size_t axis, Expr position);
// Follows PyTorch's rules. Sizes that are not known to agree are checked on each run.
Shape broadcast_shapes(Graph& graph, const Shape& a, const Shape& b);
Value broadcast_to(Value x, const Shape& shape);
Values broadcast_all(Values values);
// The same elements under sizes that each run checks to be equal.
Value assume_shape(Value x, const Shape& shape);
Value concat(const Values& parts, size_t axis);
// Sliding windows over the axes from `first_axis` on. Those axes become the windows' positions, and the offsets within
// a window are appended. Padding reads as `fill`.
struct Window {
  Expr size;
  Expr count;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
};
Value windows(Value x, size_t first_axis, const std::vector<Window>& along, Scalar fill = 0.0);
// A view that reads `fill` where it is not valid.
Value padded_view(Value x, const Shape& shape, const Index& index, Expr valid, Scalar fill);

// Elementwise. Operands broadcast and must share a compute type; the result has the widest unless one is given.
Value apply(ScalarOp op, Values operands, std::optional<DType> dtype = std::nullopt);
Value cast(Value x, DType dtype, bool saturate = false);
Value to_compute_type(Value x);
// The same bits, as another type of the same width.
Value bit_cast(Value x, DType dtype);
Value where(Value condition, Value if_true, Value if_false);
Value logical_not(Value x);

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator+(Value a, double b);
Value operator-(Value a, double b);
Value operator*(Value a, double b);
Value operator/(Value a, double b);
Value operator-(double a, Value b);
Value operator/(double a, Value b);
Value operator-(Value a);

// Indexing by loaded positions; see op::Lookup.
Value gather(Value source, const Shape& shape, op::Lookup lookup, const Values& positions);
Value scatter(Value destination, Value values, op::Lookup lookup, const Values& positions,
              Combine combine = Combine::kReplace);

// Sums and products are in x's compute type, the arg forms in i64.
Value reduce_last(Combine combine, Value x);
Value reduce(Combine combine, Value x, const Axes& axes, bool keep_axes);
Value scan(Combine combine, Value x, size_t axis);
Value argsort(Value x, size_t axis, bool descending);

// Contractions and composites; see graph.h for their layouts. matmul's leading axes broadcast.
Value matmul(Value a, Value b);
Value grouped_matmul(Value a, Value b, Value ends);
Value softmax(Value x, size_t axis);
Value attention(Value q, Value k, Value v, std::optional<Value> mask, op::Attention options);
Value conv(Value x, Value weight, const op::Conv& options);

// A composite in terms of simpler nodes.
// With `keeps_digits`, attention does not round its weights to 16 bits, which only tensor cores gain from.
Value decompose(Value composite, bool keeps_digits = false);

}  // namespace ingot
