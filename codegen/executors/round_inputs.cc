#include "codegen/executors/round_inputs.h"

#include "codegen/graph/math/quantising.h"
#include "codegen/graph/packed.h"
#include "codegen/graph/rewrite.h"

namespace ingot {
namespace {

// A product that is small, or never has many rows, would lose digits and gain no time.
bool gains_from_rounding(const Graph& graph, const Node& product) {
  constexpr int64_t kLargeWeight = 1 << 21;
  constexpr int64_t kFewRows = 16;
  const Node& weight = graph[product.inputs[1]];
  if (!has_plain_bytes(weight) || !is_half(weight.dtype) || graph[product.inputs[0]].is<op::Packed>()) return false;
  const op::Packed& how = *weight.as<op::Packed>();
  const Expr depth = weight.shape.back();
  const bool fits_kernels = product.shape.size() == 2 && provably_divisible(depth, 16) &&
                            provably_divisible(product.shape[1], 16) && (how.group == depth || how.group % 128 == 0);
  return how.rounds_input && fits_kernels && product.shape[0].range().high > kFewRows &&
         element_count(weight.shape).constant() >= kLargeWeight;
}

}  // namespace

Graph round_inputs(const Graph& graph) {
  return Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
    if (!is_product(graph[id]) || !gains_from_rounding(graph, graph[id])) return std::nullopt;
    Values operands = rewriter.inputs_of(id);
    operands[0] = quantized_rows(operands[0], operands[1]->as<op::Packed>()->code);
    return rebuild(rewriter.target(), graph[id], operands);
  });
}

}  // namespace ingot
