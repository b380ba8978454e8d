#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/graph/build.h"
#include "codegen/graph/layout.h"
#include "codegen/graph/packed.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

void require_equal_sizes(Graph& graph, Expr a, Expr b) {
  graph.require_at_run_time(equal(a, b), fmt::format("sizes {} and {} must be equal", a, b));
}

// A view that stays within one part of a concatenation reads that part alone.
std::optional<Value> view_of_one_part(Value whole, const Shape& shape, Index index, Expr valid) {
  const size_t axis = whole->as<op::Concat>()->axis;
  for (size_t i = 0; i < whole->inputs.size(); ++i) {
    const Value part = whole.input(i);
    if (!provably_non_negative(index[axis])) break;
    if (provably_non_negative(part.size(axis) - 1 - index[axis]) && part.dtype() == whole.dtype()) {
      return view(part, shape, index, valid);
    }
    index[axis] = index[axis] - part.size(axis);
  }
  return std::nullopt;
}

// One formula that gives all the parts, as when a counter is prepended with the value before its first.
std::optional<Expr> common_formula(const Values& parts, size_t axis, const Shape& shape) {
  const auto shifted = [&](Expr value, const Shape& space, Expr by) {
    Index index = axis_variables(space);
    index[axis] = index[axis] + by;
    return substitute(value, at_index(index));
  };
  const std::optional<Expr> last = integer_formula(parts.back());
  if (!last) return std::nullopt;
  const Expr candidate = shifted(*last, shape, parts.back().size(axis) - shape[axis]);
  Expr start = 0;
  for (const Value& part : parts) {
    if (integer_formula(part) != shifted(candidate, part.shape(), start)) return std::nullopt;
    start = start + part.size(axis);
  }
  return candidate;
}

// One view that gives all the parts, as when a tensor was split and is joined again.
std::optional<Value> common_view(const Values& parts, size_t axis, const Shape& shape) {
  const auto* first = parts[0]->as<op::View>();
  if (first == nullptr) return std::nullopt;
  const Value source = parts[0].input(0);
  const std::optional<Strided> layout = as_strided(flatten(first->index, source.shape()), shape.size());
  if (!layout || parts[0].size(axis) == 1) return std::nullopt;
  const auto offset_in = [&](const Shape& space) {
    Expr offset = layout->start;
    for (size_t i = 0; i < space.size(); ++i) offset = offset + axis_variables(space)[i] * layout->strides[i];
    return offset;
  };
  Expr start = 0;
  for (const Value& part : parts) {
    const auto* seen = part->as<op::View>();
    if (seen == nullptr || seen->valid != 1 || part.input(0) != source ||
        flatten(seen->index, source.shape()) != offset_in(part.shape()) + start * layout->strides[axis])
      return std::nullopt;
    start = start + part.size(axis);
  }
  return view(source, shape, unflatten(offset_in(shape), source.shape()));
}

int64_t length(const Index& expressions) {
  int64_t total = 0;
  for (const Expr& e : expressions) total += e.complexity();
  return total;
}

// How many divisions, comparisons and the like lie between the expression and its innermost position.
int nesting(Expr e) {
  int deepest = 0;
  for (const Term& term : e.terms()) {
    for (const Atom* atom : term.factors) {
      for (const Expr& argument : atom->arguments) {
        if (argument.has_index()) deepest = std::max(deepest, 1 + nesting(argument));
      }
    }
  }
  return deepest;
}

}  // namespace

Value view(Value x, Shape shape, Index index, Expr valid) {
  Graph& graph = *x.graph;
  ensure(index.size() == x.rank(), "a view's index has the wrong rank");
  if (x->is<op::Constant>() && valid == 1) return add_node(graph, x->op, {}, x.dtype(), shape);
  if (valid == 0 || element_count(shape) == 0 || element_count(x.shape()) == 0 || is_constant(x, 0)) {
    return constant(graph, x.dtype(), shape, int64_t{0});
  }
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (x.size(axis) == 1) index[axis] = 0;
  }
  if (valid == 1 && shape == x.shape() && index == axis_variables(shape)) return x;

  const Substitution at = at_index(index);
  if (const auto* inner = x->as<op::View>()) {
    Index composed;
    for (const Expr& position : inner->index) composed.push_back(substitute(position, at));
    const Expr inner_valid = substitute(inner->valid, at);
    const Shape& source = x.input(0).shape();
    if (!has_outgrown({flatten(composed, source), inner_valid}, {flatten(inner->index, source), inner->valid}, index))
      return view(x.input(0), std::move(shape), composed, both(valid, inner_valid));
  }
  if (const auto* known = x->as<op::Formula>()) {
    const Expr composed = substitute(known->value, at);
    if (!has_outgrown({composed}, {known->value}, index)) return formula(graph, x.dtype(), shape, valid * composed);
  }
  if (x->is<op::Packed>() && valid == 1) {
    if (const auto rows = packed_view(x, shape, index)) return *rows;
  }
  if (x->is<op::Concat>()) {
    if (const auto part = view_of_one_part(x, shape, index, valid)) return *part;
  }
  return add_node(graph, op::View{std::move(index), valid}, {x}, x.dtype(), std::move(shape));
}

bool has_outgrown(const Index& composed, const Index& inner, const Index& index) {
  // One operator may need a long expression, but only a chain nests it deeply. Its windows could be huge in memory.
  constexpr int64_t kLongestNested = 200;
  constexpr int64_t kLongest = 4000;
  constexpr int kDeepest = 4;
  const bool is_nested = std::ranges::any_of(composed, [](Expr e) { return nesting(e) > kDeepest; });
  return length(composed) > std::max(is_nested ? kLongestNested : kLongest, length(inner) + length(index));
}

Value reshape(Value x, const Shape& shape) {
  if (shape == x.shape()) return x;
  x.graph->require_at_run_time(equal(element_count(shape), element_count(x.shape())),
                               fmt::format("[{}] must have as many elements as [{}]", join(shape), join(x.shape())));
  return view(x, shape, unflatten(flatten(axis_variables(shape), shape), x.shape()));
}

Value permute(Value x, const Axes& order) {
  Axes all(x.rank());
  std::iota(all.begin(), all.end(), 0);
  require(std::ranges::is_permutation(order, all), "[{}] is not an order of {} axes", join(order), x.rank());
  Shape shape;
  for (const size_t axis : order) shape.push_back(x.size(axis));
  const Index own = axis_variables(shape);
  Index index(x.rank());
  for (size_t axis = 0; axis < order.size(); ++axis) index[order[axis]] = own[axis];
  return view(x, shape, index);
}

Value transpose(Value x, size_t a, size_t b) {
  if (a == b) return x;
  Axes order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.at(a), order.at(b));
  return permute(x, order);
}

Value move_axis(Value x, size_t from, size_t to) {
  if (from == to) return x;
  require(from < x.rank() && to < x.rank(), "it needs a tensor with more axes than {}", x.rank());
  Axes order;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (axis != from) order.push_back(axis);
  }
  order.insert(order.begin() + static_cast<int>(to), from);
  return permute(x, order);
}

Value unsqueeze(Value x, size_t axis) {
  require_axes(x.shape(), axis);
  Shape shape = x.shape();
  shape.insert(shape.begin() + static_cast<int>(axis), 1);
  Index index = axis_variables(shape);
  index.erase(index.begin() + static_cast<int>(axis));
  return view(x, shape, index);
}

Value slice(Value x, size_t axis, Expr start, Expr length, Expr step) {
  Shape shape = x.shape();
  shape.at(axis) = length;
  Index index = axis_variables(shape);
  index[axis] = start + index[axis] * step;
  return view(x, shape, index);
}

Value pick(Value x, size_t axis, Expr position) {
  x.graph->require_at_run_time(both(at_least(position, 0), less(position, x.size(axis))),
                               fmt::format("index {} must lie in an axis of size {}", position, x.size(axis)));
  Shape shape = x.shape();
  shape.erase(shape.begin() + static_cast<int>(axis));
  Index index = axis_variables(shape);
  index.insert(index.begin() + static_cast<int>(axis), position);
  return view(x, shape, index);
}

Shape broadcast_shapes(Graph& graph, const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(graph, b, a);
  Shape result = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Expr& size = result[a.size() - b.size() + i];
    if (b[i] == 1) continue;
    if (size != 1 && size != b[i]) require_equal_sizes(graph, size, b[i]);
    if (size == 1 || b[i].complexity() < size.complexity()) size = b[i];
  }
  return result;
}

Value broadcast_to(Value x, const Shape& shape) {
  if (shape == x.shape()) return x;
  require(x.rank() <= shape.size(), "[{}] cannot be broadcast to [{}]", join(x.shape()), join(shape));
  const Index own = axis_variables(shape);
  Index index(own.end() - static_cast<int>(x.rank()), own.end());
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const Expr size = shape[shape.size() - x.rank() + axis];
    if (x.size(axis) != 1 && x.size(axis) != size) require_equal_sizes(*x.graph, x.size(axis), size);
  }
  return view(x, shape, index);
}

Values broadcast_all(Values values) {
  Shape shape;
  for (const Value& value : values) shape = broadcast_shapes(*value.graph, shape, value.shape());
  for (Value& value : values) value = broadcast_to(value, shape);
  return values;
}

Value assume_shape(Value x, const Shape& shape) {
  if (shape == x.shape()) return x;
  require(shape.size() == x.rank(), "the shape [{}] was expected to be [{}]", join(x.shape()), join(shape));
  for (size_t axis = 0; axis < shape.size(); ++axis) require_equal_sizes(*x.graph, x.size(axis), shape[axis]);
  return view(x, shape, axis_variables(shape));
}

Value concat(const Values& all_parts, size_t axis) {
  Shape shape = all_parts.at(0).shape();
  DType dtype = all_parts[0].dtype();
  Values parts;
  Expr total = 0;
  for (const Value& part : all_parts) {
    shape.at(axis) = part.size(axis);
    if (part.size(axis) != 0) parts.push_back(assume_shape(part, shape));
    total = total + part.size(axis);
    dtype = wider(dtype, part.dtype());
  }
  shape[axis] = total;
  if (parts.size() <= 1) return parts.empty() ? all_parts[0] : parts[0];
  Graph& graph = *parts[0].graph;
  if (const auto value = common_formula(parts, axis, shape)) return formula(graph, dtype, shape, *value);
  if (const auto packed = packed_concat(parts, axis)) return *packed;
  if (const auto whole = common_view(parts, axis, shape)) return *whole;
  const auto count = [&](Value part) { return example_value(element_count(part.shape()), graph.sizes); };
  // Joining in the producers' layout lets them write their own slices.
  if (const std::optional<Axes> order = transposed_order(graph, std::ranges::max(parts, {}, count).id)) {
    const Axes inverse = inverse_order(*order);
    Shape moved;
    for (const size_t from : *order) moved.push_back(shape[from]);
    for (Value& part : parts) part = permute(part, *order);
    return permute(add_node(graph, op::Concat{inverse[axis]}, parts, dtype, moved), inverse);
  }
  return add_node(graph, op::Concat{axis}, parts, dtype, shape);
}

Value padded_view(Value x, const Shape& shape, const Index& index, Expr valid, Scalar fill) {
  const Value inside = view(x, shape, index, valid);
  if (as_double(fill) == 0 && !std::signbit(as_double(fill))) return inside;
  return where(formula(*x.graph, DType::kBool, shape, valid), inside, constant_like(inside, fill));
}

Value windows(Value x, size_t first_axis, const std::vector<Window>& along, Scalar fill) {
  Shape shape = x.shape();
  for (size_t i = 0; i < along.size(); ++i) {
    shape.at(first_axis + i) = along[i].count;
    shape.push_back(along[i].size);
  }
  const Index own = axis_variables(shape);
  Index index(own.begin(), own.begin() + static_cast<int>(x.rank()));
  Expr valid = 1;
  for (size_t i = 0; i < along.size(); ++i) {
    Expr& position = index[first_axis + i];
    position = position * along[i].stride + own[x.rank() + i] * along[i].dilation - along[i].padding;
    valid = both(valid, both(at_least(position, 0), less(position, x.size(first_axis + i))));
  }
  return padded_view(x, shape, index, valid, fill);
}

}  // namespace ingot
