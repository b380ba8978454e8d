#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"

namespace ingot {
namespace {

Value pad_depth(Value x, Expr depth) {
  Shape shape = x.shape();
  shape.back() = depth;
  const Index index = axis_variables(shape);
  return view(x, shape, index, less(index.back(), x.shape().back()));
}

std::optional<Value> with_aligned_heads(Rewriter& rewriter, const Node& node, NodeId id) {
  Values operands = rewriter.inputs_of(id);
  const Values given = operands;
  for (size_t i = 0; i < 3; ++i) {
    const int64_t size = operands[i].size(3).constant().value_or(0);
    if (size % 8 != 0) operands[i] = pad_depth(operands[i], round_up(size, 8));
  }
  if (operands == given || !is_half(node.dtype)) return std::nullopt;
  Shape shape = node.shape;
  shape.back() = operands[2].size(3);
  return slice(add_node(rewriter.target(), node.op, operands, node.dtype, shape), 3, 0, node.shape.back());
}

}  // namespace

Graph align_matmul_depth(const Graph& graph) {
  // Below this the copies cost more than the tuned kernels save.
  constexpr int64_t kLeastDepth = 8;
  constexpr int64_t kManyResults = 1 << 22;
  return Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
    if (graph[id].is<op::Attention>()) return with_aligned_heads(rewriter, graph[id], id);
    if (!is_product(graph[id]) || graph[graph[id].inputs[1]].is<op::Packed>()) return std::nullopt;
    Values operands = rewriter.inputs_of(id);
    const DType dtype = operands[0].dtype();
    const int64_t depth = operands[0].shape().back().constant().value_or(0);
    const int chunk = 16 / byte_size(dtype);
    if (compute_type(dtype) != DType::kF32 ||
        depth < (example_value(element_count(graph[id].shape), graph.sizes) >= kManyResults ? 2 : kLeastDepth) ||
        depth % chunk == 0)
      return std::nullopt;
    for (const size_t i : {0, 1}) operands[i] = pad_depth(operands[i], round_up(depth, chunk));
    return rebuild(rewriter.target(), graph[id], operands);
  });
}

}  // namespace ingot
