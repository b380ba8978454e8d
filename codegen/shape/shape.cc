#include "codegen/shape/shape.h"

#include <algorithm>

#include "codegen/support/error.h"

namespace ingot {

Expr element_count(const Shape& shape) {
  Expr count = 1;
  for (const Expr& size : shape) count = count * size;
  return count;
}

void require_axes(const Shape& shape, size_t count) {
  require(count <= shape.size(), "it needs a tensor with more axes than {}", shape.size());
}

Shape without_last(const Shape& shape, size_t count) {
  require_axes(shape, count);
  return {shape.begin(), shape.end() - static_cast<int>(count)};
}

Shape at_axes(const Shape& all, const Axes& axes) {
  Shape some;
  for (const size_t axis : axes) some.push_back(all[axis]);
  return some;
}

Shape to_shape(const std::vector<int64_t>& sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<std::vector<int64_t>> static_sizes(const Shape& shape) {
  std::vector<int64_t> sizes;
  for (const Expr& size : shape) {
    const std::optional<int64_t> value = size.constant();
    if (!value) return std::nullopt;
    sizes.push_back(*value);
  }
  return sizes;
}

std::string axis_name(size_t axis) { return "i" + std::to_string(axis); }

Index axis_variables(const Shape& shape) {
  Index index;
  for (size_t axis = 0; axis < shape.size(); ++axis) index.push_back(Expr::index(axis_name(axis), shape[axis]));
  return index;
}

Substitution at_index(const Index& index) {
  Substitution values;
  for (size_t axis = 0; axis < index.size(); ++axis) values.emplace(axis_name(axis), index[axis]);
  return values;
}

Expr flatten(const Index& index, const Shape& shape) {
  ensure(index.size() == shape.size(), "an index of rank {} is used on a shape of rank {}", index.size(), shape.size());
  Expr offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = recombine(offset * shape[axis] + index[axis]);
  return offset;
}

Index unflatten(Expr offset, const Shape& shape) {
  Index index(shape.size(), 0);
  if (element_count(shape) == 0) return index;
  const auto outermost = std::ranges::find_if(shape, [](Expr size) { return size != 1; }) - shape.begin();
  for (auto axis = std::ssize(shape) - 1; axis >= outermost; --axis) {
    index[axis] = axis == outermost ? offset : mod(offset, shape[axis]);
    offset = floor_div(offset, shape[axis]);
  }
  return index;
}

std::optional<Strided> as_strided(Expr offset, size_t rank) {
  Strided result{offset, {}};
  for (size_t axis = 0; axis < rank; ++axis) {
    const std::optional<Linear> linear = linear_in(result.start, axis_name(axis));
    if (!linear || linear->slope.has_index()) return std::nullopt;
    result.strides.push_back(linear->slope);
    result.start = linear->rest;
  }
  return result.start.has_index() ? std::nullopt : std::optional(result);
}

int64_t example_value(Expr e, const std::vector<SizeVariable>& sizes) {
  return evaluate(e, [&](const Atom& atom) {
    const auto found = std::ranges::find(sizes, atom.name, &SizeVariable::name);
    ensure(found != sizes.end(), "{} is not a size of this model", atom.name);
    return found->example;
  });
}

}  // namespace ingot
