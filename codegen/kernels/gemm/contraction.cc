#include "codegen/kernels/gemm/contraction.h"

#include "codegen/kernels/tile/epilogue.h"

namespace ingot {
namespace {

Contraction of_product(const Graph& graph, const Node& node) {
  const Node& a = graph[node.inputs[0]];
  return {.kind = "gemm",
          .operands = a.dtype,
          .a = operand::Matrices{node.inputs[0]},
          .b = operand::Matrices{node.inputs[1]},
          .batches = element_count(without_last(node.shape, 2)),
          .rows = node.shape.end()[-2],
          .columns = node.shape.back(),
          .depth = a.shape.back()};
}

Contraction of_convolution(const Graph& graph, const Node& node, const op::Conv& geometry) {
  const auto spatial = [](const Shape& shape) { return Shape(shape.begin() + 1, shape.end() - 1); };
  const Node& filters = graph[node.inputs[1]];
  const Shape taps = spatial(filters.shape);
  return {.kind = "conv",
          .operands = filters.dtype,
          .a = operand::Windows{node.inputs[0], geometry, taps, spatial(node.shape)},
          .b = operand::Filters{node.inputs[1], geometry.groups},
          .batches = geometry.groups,
          .rows = element_count(without_last(node.shape, 1)),
          .columns = floor_div(node.shape.back(), geometry.groups),
          .depth = element_count(taps) * filters.shape.back(),
          .taps = element_count(taps),
          .batches_share_rows = true};
}

}  // namespace

Contraction contraction_of(const Graph& graph, NodeId id) {
  const auto* geometry = graph[id].as<op::Conv>();
  return geometry != nullptr ? of_convolution(graph, graph[id], *geometry) : of_product(graph, graph[id]);
}

std::string epilogue_function(KernelBuilder& builder, const Group& group, const Contraction& contraction, int sums) {
  return epilogue_function(builder, group, contraction.batches, contraction.rows, contraction.columns, sums,
                           contraction.batches_share_rows);
}

}  // namespace ingot
