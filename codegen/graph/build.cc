// Leaves, lookups and reductions.
#include "codegen/graph/build.h"

#include <algorithm>
#include <cmath>

#include "codegen/graph/combine.h"
#include "codegen/graph/evaluate.h"
#include "codegen/graph/layout.h"
#include "codegen/support/error.h"
#include "codegen/support/overloaded.h"

namespace ingot {
namespace {

// Moves positions that are known formulas, and provably in bounds, into the index itself.
Values absorb_known_positions(op::Lookup& lookup, const Values& positions, const Shape& space) {
  Substitution values;
  Values loaded;
  std::vector<Expr> bounds;
  for (size_t i = 0; i < positions.size(); ++i) {
    require(!is_float(positions[i].dtype()), "an index must be an integer, not {}", positions[i].dtype());
    const Value position = broadcast_to(positions[i], space);
    const Expr bound = lookup.bounds[i];
    const std::optional<Expr> known = integer_formula(position);
    if (known && provably_non_negative(*known) && provably_non_negative(bound - 1 - *known)) {
      values["g" + std::to_string(i)] = *known;
    } else {
      values["g" + std::to_string(i)] = lookup_variable(loaded.size(), bound);
      loaded.push_back(position);
      bounds.push_back(bound);
    }
  }
  for (Expr& position : lookup.index) position = substitute(position, values);
  lookup.bounds = bounds;
  return loaded;
}

// The axis of a lookup's result that walks the source's innermost axis in memory, where that is not the last of either.
std::optional<size_t> innermost_passed_axis(Value source, const Shape& shape, const op::Lookup& lookup) {
  const std::optional<Axes> order = transposed_order(*source.graph, source.id);
  if (!order) return std::nullopt;
  const Index own = axis_variables(shape);
  const auto axis = static_cast<size_t>(std::ranges::find(own, lookup.index[order->back()]) - own.begin());
  return axis + 1 < own.size() && shape[axis] != 1 ? std::optional(axis) : std::nullopt;
}

// A sort takes a pass for each byte, and the places that another sort gave, such as a token's experts, have few.
Value with_short_keys(Value x) {
  Value source = x;
  while (source->is<op::View, op::Gather>()) source = source.input(0);
  const int64_t count = source->is<op::ArgSort>() ? source.shape().back().range().high : INT64_MAX;
  return count > INT16_MAX ? x : cast(x, count > UINT8_MAX + 1 ? DType::kI16 : DType::kU8);
}

}  // namespace

Value add_node(Graph& graph, Op op, const Values& inputs, DType dtype, Shape shape) {
  std::vector<NodeId> ids;
  for (const Value& input : inputs) ids.push_back(input.id);
  return {&graph, graph.add(std::move(op), std::move(ids), dtype, std::move(shape))};
}

Value rebuild(Graph& graph, const Node& node, const Values& in) {
  const auto from = [&](int first) { return Values(in.begin() + first, in.end()); };
  return std::visit(
      Overloaded{
          [&](const op::Elementwise& o) { return apply(o.op, in, node.dtype); },
          [&](const op::Cast& o) {
            return o.bits_of ? bit_cast(cast(in[0], *o.bits_of), node.dtype) : cast(in[0], node.dtype, o.saturate);
          },
          [&](const op::Carried& o) { return add_node(graph, o, {cast(in[0], node.dtype)}, node.dtype, node.shape); },
          [&](const op::Next& o) { return add_node(graph, o, {cast(in[0], node.dtype)}, node.dtype, node.shape); },
          [&](const op::Routine& o) {
            Values operands = in;
            operands[0] = cast(in[0], node.dtype);
            if (operands.size() > 1) operands[1] = to_compute_type(in[1]);
            return add_node(graph, o, operands, node.dtype, node.shape);
          },
          [&](const op::View& o) { return view(in[0], node.shape, o.index, o.valid); },
          [&](const op::Concat& o) { return concat(in, o.axis); },
          [&](const op::Gather& o) { return gather(in[0], node.shape, o, from(1)); },
          [&](const op::Scatter& o) { return scatter(in[0], in[1], o, from(2), o.combine); },
          [&](const op::Reduce& o) { return reduce_last(o.combine, in[0]); },
          [&](const op::Scan& o) { return scan(o.combine, in[0], node.shape.size() - 1); },
          [&](const op::Attention& o) {
            if (o.has_spans || o.has_slots) return add_node(graph, o, in, in[0].dtype(), node.shape);
            return attention(in[0], in[1], in[2], in.size() > 3 ? std::optional(in[3]) : std::nullopt, o);
          },
          [&](const op::External& o) {
            Values operands = in;
            for (size_t i = 0; i < in.size(); ++i) operands[i] = cast(in[i], o.operand_types.at(i));
            return add_node(graph, o, operands, node.dtype, node.shape);
          },
          [&](const auto& o) { return add_node(graph, o, in, node.dtype, node.shape); },
      },
      node.op);
}

Value constant(Graph& graph, DType dtype, Shape shape, Scalar value) {
  // Not rounded to 16 bits: PyTorch too multiplies a half tensor by the float that a Python number gives.
  return add_node(graph, op::Constant{convert_scalar(value, compute_type(dtype))}, {}, dtype, std::move(shape));
}

Value constant_like(Value x, Scalar value) { return constant(*x.graph, x.dtype(), x.shape(), value); }

Value formula(Graph& graph, DType dtype, Shape shape, Expr value) {
  if (const auto integer = value.constant()) return constant(graph, dtype, std::move(shape), *integer);
  if (value.is_real() && value.atom()->kind == AtomKind::kRealConstant) {
    return constant(graph, dtype, std::move(shape), value.atom()->real);
  }
  if (dtype == DType::kBool && (value.range().low < 0 || value.range().high > 1)) {
    return formula(graph, dtype, std::move(shape), negation(equal(value, 0)));
  }
  return add_node(graph, op::Formula{value}, {}, dtype, std::move(shape));
}

bool is_constant(Value x, double value) {
  if (!x->is<op::Constant>()) return false;
  const double own = as_double(x->as<op::Constant>()->value);
  return own == value && (!is_float(x.dtype()) || std::signbit(own) == std::signbit(value));
}

std::optional<Expr> integer_formula(Value x) {
  if (is_float(x.dtype())) return std::nullopt;
  if (const auto* known = x->as<op::Constant>()) {
    const int64_t value = std::get<int64_t>(known->value);
    if (value < 0 && !is_signed(x.dtype())) return std::nullopt;
    return value >= -INT32_MAX && value <= INT32_MAX ? std::optional<Expr>(value) : std::nullopt;
  }
  // A narrower formula may have wrapped around.
  const auto* known = x->as<op::Formula>();
  const bool exact =
      known != nullptr && !known->value.is_real() && (x.dtype() == DType::kI64 || x.dtype() == DType::kBool);
  return exact ? std::optional(known->value) : std::nullopt;
}

Value gather(Value source, const Shape& shape, op::Lookup lookup, const Values& positions) {
  Values inputs = absorb_known_positions(lookup, positions, shape);
  if (inputs.empty()) return view(source, shape, lookup.index);
  if (const std::optional<size_t> axis = innermost_passed_axis(source, shape, lookup)) {
    const size_t last = shape.size() - 1;
    for (Value& position : inputs) position = move_axis(position, *axis, last);
    const Shape moved = inputs[0].shape();
    Index own = axis_variables(moved);
    std::rotate(own.begin() + static_cast<int>(*axis), own.end() - 1, own.end());
    for (Expr& position : lookup.index) position = substitute(position, at_index(own));
    inputs.insert(inputs.begin(), source);
    return move_axis(add_node(*source.graph, op::Gather{std::move(lookup)}, inputs, source.dtype(), moved), last,
                     *axis);
  }
  inputs.insert(inputs.begin(), source);
  return add_node(*source.graph, op::Gather{std::move(lookup)}, inputs, source.dtype(), shape);
}

Value scatter(Value destination, Value values, op::Lookup lookup, const Values& positions, Combine combine) {
  if (element_count(values.shape()) == 0) return destination;
  Values inputs = absorb_known_positions(lookup, positions, values.shape());
  const bool replaces_all = inputs.empty() && combine == Combine::kReplace &&
                            element_count(values.shape()) == element_count(destination.shape()) &&
                            provably_equal(flatten(lookup.index, destination.shape()),
                                           flatten(axis_variables(values.shape()), values.shape()));
  if (replaces_all) return cast(reshape(values, destination.shape()), destination.dtype());
  inputs.insert(inputs.begin(), {destination, values});
  return add_node(*values.graph, op::Scatter{{std::move(lookup)}, combine}, inputs, destination.dtype(),
                  destination.shape());
}

Value reduce_last(Combine combine, Value x) {
  const bool gives_position = combine == Combine::kArgMax || combine == Combine::kArgMin;
  const bool accumulates = combine == Combine::kSum || combine == Combine::kProduct || combine == Combine::kSpread;
  const DType dtype = gives_position ? DType::kI64 : (accumulates ? compute_type(x.dtype()) : x.dtype());
  const Shape shape = without_last(x.shape(), 1);
  const Expr width = x.shape().back();
  if (combine == Combine::kSum && is_constant(x, 1) && is_float(dtype)) return formula(*x.graph, dtype, shape, width);
  if (width == 0 || (width == 1 && gives_position)) {
    return constant(*x.graph, dtype, shape, int64_t{combine == Combine::kProduct ? 1 : 0});
  }
  if ((width == 1 && combine != Combine::kSpread) || (x->is<op::Constant>() && !accumulates && !gives_position)) {
    return cast(pick(x, shape.size(), 0), dtype);
  }
  return add_node(*x.graph, op::Reduce{combine}, {x}, dtype, shape);
}

Value scan(Combine combine, Value x, size_t axis) {
  if (x.rank() == 0 || x.size(axis) == 1 || (combine == Combine::kSum && is_constant(x, 0))) return x;
  const Value rows = move_axis(x, axis, x.rank() - 1);
  return move_axis(add_node(*x.graph, op::Scan{combine}, {rows}, x.dtype(), rows.shape()), x.rank() - 1, axis);
}

Value argsort(Value x, size_t axis, bool descending) {
  if (x.rank() == 0) return constant(*x.graph, DType::kI64, {}, int64_t{0});
  const Value rows = move_axis(with_short_keys(x), axis, x.rank() - 1);
  return move_axis(add_node(*x.graph, op::ArgSort{descending}, {rows}, DType::kI64, rows.shape()), x.rank() - 1, axis);
}

}  // namespace ingot
