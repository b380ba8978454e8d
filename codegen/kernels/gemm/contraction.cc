#include "codegen/kernels/gemm/contraction.h"

#include "codegen/graph/packed.h"

namespace ingot {
namespace {

Contraction of_product(const Graph& graph, const Node& node) {
  const Node& a = graph[node.inputs[0]];
  const Node& b = graph[node.inputs[1]];
  Contraction product{.kind = "gemm",
                      .operands = a.dtype,
                      .a = operand::Matrices{node.inputs[0]},
                      .b = operand::Matrices{node.inputs[1]},
                      .batches = element_count(without_last(node.shape, 2)),
                      .rows = node.shape.end()[-2],
                      .columns = node.shape.back(),
                      .depth = a.shape.back()};
  if (node.is<op::GroupedMatmul>()) {
    product.ends = node.inputs[2];
    product.groups = b.shape[0].constant().value_or(1);
  }
  if (has_plain_bytes(a) && has_plain_bytes(b) && a.as<op::Packed>()->code == b.as<op::Packed>()->code)
    product.bytes = a.as<op::Packed>()->code == Code::kI8 ? DType::kI8 : DType::kF8E4M3;
  return product;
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

std::vector<NodeId> product_holders(const Graph& graph, NodeId id, NodeId (*holder)(const Graph&, NodeId)) {
  std::vector<NodeId> nodes;
  for (size_t i = 0; i < graph[id].inputs.size(); ++i) {
    const NodeId input = graph[id].inputs[i];
    if (i == 2 || graph[input].is<op::Packed>()) {
      nodes.push_back(dense_holder(graph, i == 2 ? input : graph[input].inputs[0]));
    } else if (holder != nullptr) {
      nodes.push_back(holder(graph, input));
    }
  }
  return nodes;
}

std::optional<BufferId> weights_buffer(const Lowering& lowering, NodeId holder) {
  return lowering.graph[holder].is<op::Weight>() ? std::optional(lowering.storage.at(holder)) : std::nullopt;
}

std::string ends_pointer(KernelBuilder& builder, const Contraction& contraction) {
  if (!contraction.ends) return "nullptr";
  const Lowering& lowering = builder.lowering();
  return builder.pointer(lowering.storage.at(dense_holder(lowering.graph, *contraction.ends)), Access::kRead);
}

std::string groups_argument(KernelBuilder& builder, const Contraction& contraction) {
  if (!contraction.ends) return "";
  const std::string ends = ends_pointer(builder, contraction);
  return fmt::format("RowGroups<{}>{{{}, {}}}, ", contraction.groups, ends, builder.int_parameter(contraction.rows));
}

std::string epilogue_function(KernelBuilder& builder, const Group& group, const Contraction& contraction, int sums) {
  return epilogue_function(builder, group, contraction.results(sums));
}

}  // namespace ingot
