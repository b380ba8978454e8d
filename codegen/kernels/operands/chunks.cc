#include "codegen/kernels/operands/chunks.h"

#include <algorithm>

namespace ingot {
namespace {

// Where a chunk starts and whether it is there, over the operand's axis variables and `chunk` in place of the last.
struct ChunkSource {
  NodeId holder;
  Expr offset;
  Expr present;
};

ChunkSource chunk_source(const Graph& graph, NodeId operand) {
  const Node& node = graph[operand];
  const int elements = chunk_elements(node.dtype);
  Index at = axis_variables(node.shape);
  at.back() = Expr::index("chunk", floor_div(node.shape.back(), elements)) * elements;
  const ChunkSource own{operand, flatten(at, node.shape), 1};
  const auto* seen = node.as<op::View>();
  if (seen == nullptr) return own;

  at.back() = at.back() + Expr::index("e", elements);
  Index index;
  for (const Expr& position : seen->index) index.push_back(substitute(position, at_index(at)));
  const std::optional<Linear> offset = linear_in(flatten(index, graph[node.inputs[0]].shape), "e");
  const Expr present = substitute(seen->valid, at_index(at));
  const bool whole =
      offset && offset->slope == 1 && provably_divisible(offset->rest, elements) && !mentions(present, "e");
  return whole ? ChunkSource{node.inputs[0], offset->rest, present} : own;
}

// The parts of a condition that must all hold. Joined by &&, they would put branches in the main loop.
std::vector<Expr> factors_of(Expr condition) {
  if (condition.terms().size() != 1 || condition.terms()[0].coefficient != 1) return {condition};
  std::vector<Expr> factors;
  for (const Atom* atom : condition.terms()[0].factors) factors.push_back(Expr::from_terms({{1, {atom}}}));
  return factors;
}

}  // namespace

NodeId chunk_holder(const Graph& graph, NodeId operand) { return chunk_source(graph, operand).holder; }

std::string chunk_function(KernelBuilder& builder, NodeId operand, const std::vector<LambdaVariable>& outer) {
  const Lowering& lowering = builder.lowering();
  const Node& node = lowering.graph[operand];
  const Shape leading(node.shape.begin(), node.shape.end() - 2);
  const Expr rows = node.shape[leading.size()];
  Index at;
  for (const auto& [name, extent] : outer) at.push_back(Expr::index(name, extent));
  if (outer.size() != leading.size()) at = unflatten(at.at(0), leading);
  at.push_back(Expr::index("row", rows));

  const ChunkSource source = chunk_source(lowering.graph, operand);
  const auto text = [&](Expr e) { return builder.text(recombine(substitute(e, at_index(at))), true); };
  const std::string row_count = builder.text(rows, true);
  const std::string chunk_count = builder.text(floor_div(node.shape.back(), chunk_elements(node.dtype)), true);
  CodeWriter out;
  out.open("[=]({}, Index row, Index chunk)",
           join(outer, ", ", [](const LambdaVariable& v) { return "[[maybe_unused]] Index " + v.name; }));
  out.line("const bool inside = row < {} && chunk < {};", row_count, chunk_count);
  // Past the ends the offset could overflow.
  out.line("row = min_of(row, {});\nchunk = min_of(chunk, {});", row_count, chunk_count);
  out.line(
      "return Chunk{{{} + ({}), bool(inside{})}};",
      builder.pointer(lowering.storage.at(source.holder), Access::kRead, 16),
      builder.offset_text(lowering.storage.at(source.holder), recombine(substitute(source.offset, at_index(at))), true),
      join(factors_of(source.present), "", [&](Expr part) { return " & bool(" + text(part) + ")"; }));
  return out.text() + "}";
}

}  // namespace ingot
