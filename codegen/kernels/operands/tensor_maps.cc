#include "codegen/kernels/operands/tensor_maps.h"

namespace ingot {

std::optional<Expr> merged_stride(const Strided& layout, const Shape& shape, size_t count) {
  std::optional<Expr> innermost;
  Expr span = 1;
  for (size_t axis = count; axis-- > 0; span = span * shape[axis]) {
    if (shape[axis] == 1) continue;
    if (innermost && layout.strides[axis] != *innermost * span) return std::nullopt;
    innermost = innermost.value_or(layout.strides[axis]);
  }
  return innermost.value_or(0);
}

StridedSource copyable_source(const Graph& graph, NodeId id, size_t merged_axes) {
  const StridedSource source = strided_source(graph, id);
  const Shape& shape = graph[id].shape;
  const auto aligned = [&](Expr elements) {
    return provably_divisible(elements, 16 / byte_size(graph[id].dtype)) && provably_non_negative(elements);
  };
  bool fits = aligned(source.layout.start) && source.layout.strides.back() == 1 &&
              merged_stride(source.layout, shape, merged_axes);
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    const Expr stride = source.layout.strides[axis];
    fits &= aligned(stride) && (stride != 0 || shape[axis] == 1 || axis < merged_axes);
  }
  return fits ? source : dense_source(graph, id);
}

std::vector<Expr> map_strides(const StridedSource& source, const Shape& shape) {
  std::vector<Expr> strides;
  for (size_t axis = shape.size() - 1; axis-- > 0;)
    strides.push_back(shape[axis] == 1 ? shape.back() : source.layout.strides[axis]);
  return strides;
}

}  // namespace ingot
