#include "codegen/kernels/operands/packed_rows.h"

#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {

std::string factor_function(KernelBuilder& builder, NodeId operand, size_t input) {
  const Graph& graph = builder.lowering().graph;
  const Node& node = graph[operand];
  if (input == node.inputs.size())
    return fmt::format("[](int, int, int) {{ return {}; }}", node.as<op::Packed>()->zero);
  const Shape& shape = graph[node.inputs[input]].shape;
  const Shape leading = without_last(shape, 2);
  return element_function(builder, node.inputs[input],
                          {{"batch", element_count(leading)}, {"row", shape.end()[-2]}, {"group", shape.back()}},
                          [&](const Index& at) {
                            Index index = unflatten(at[0], leading);
                            index.insert(index.end(), {at[1], at[2]});
                            return index;
                          });
}

DType factor_type(const Graph& graph, NodeId operand, size_t input) {
  const Node& node = graph[operand];
  const auto* how = node.as<op::Packed>();
  if (how != nullptr && input < node.inputs.size()) return graph[node.inputs[input]].dtype;
  const bool zero_is_a_byte = how == nullptr || how->zero == static_cast<uint8_t>(how->zero);
  return input == 2 && zero_is_a_byte ? DType::kU8 : DType::kF32;
}

int group_size(const Node& operand) {
  constexpr int kWholeRow = 1 << 30;
  const auto* how = operand.as<op::Packed>();
  return how == nullptr || how->group >= operand.shape.back().range().high ? kWholeRow : static_cast<int>(how->group);
}

std::string with_row_scales(KernelBuilder& builder, const std::string& epilogue, int lanes, NodeId operand) {
  return fmt::format("with_row_scales<{}>({}, {})", lanes, epilogue, factor_function(builder, operand, 1));
}

std::string packed_rows(KernelBuilder& builder, NodeId operand) {
  const Lowering& lowering = builder.lowering();
  const Node& node = lowering.graph[operand];
  const op::Packed& how = *node.as<op::Packed>();
  const BufferId bytes = lowering.storage.at(dense_holder(lowering.graph, node.inputs[0]));
  const std::vector<std::string> arguments = {builder.pointer(bytes, Access::kRead, 16),
                                              builder.int_parameter(element_count(without_last(node.shape, 2))),
                                              builder.int_parameter(node.shape.end()[-2]),
                                              builder.int_parameter(node.shape.back()),
                                              builder.int_parameter(how.group),
                                              factor_function(builder, operand, 1),
                                              factor_function(builder, operand, 2)};
  return fmt::format("packed_rows<{}, Code({})>({})", info(node.dtype).kernel_type, static_cast<int>(how.code),
                     join(arguments));
}

}  // namespace ingot
