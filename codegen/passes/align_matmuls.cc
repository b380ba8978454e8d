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

}  // namespace

Graph align_matmul_depth(const Graph& graph) {
  // Below this the copies cost more than the tuned kernels save.
  constexpr int64_t kLeastDepth = 8;
  return Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
    if (!graph[id].is<op::Matmul>()) return std::nullopt;
    const Values operands = rewriter.inputs_of(id);
    const DType dtype = operands[0].dtype();
    const int64_t depth = operands[0].shape().back().constant().value_or(0);
    const int chunk = 16 / byte_size(dtype);
    if (compute_type(dtype) != DType::kF32 || depth < kLeastDepth || depth % chunk == 0) return std::nullopt;
    const Expr padded = round_up(depth, chunk);
    return rebuild(rewriter.target(), graph[id], {pad_depth(operands[0], padded), pad_depth(operands[1], padded)});
  });
}

}  // namespace ingot
