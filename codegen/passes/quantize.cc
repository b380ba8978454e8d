// The passes that make packed weights from floats, and floats from packed weights.
#include <algorithm>

#include "codegen/graph/packed.h"
#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"

namespace ingot {
namespace {

// The nodes from which a sample or a sort follows with no product in between: a model's head, and its routers.
std::vector<bool> find_choosers(const Graph& graph) {
  std::vector<bool> chooses(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    if (!node.is<op::Sample, op::ArgSort>() && (!chooses[id] || is_product(node) || node.is<op::Conv>())) continue;
    for (const NodeId input : node.inputs) chooses[input] = true;
  }
  return chooses;
}

std::vector<bool> find_learned(const Graph& graph) {
  std::vector<bool> learned(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto* weight = graph[id].as<op::Weight>();
    learned[id] = weight != nullptr
                      ? graph.stored.at(weight->name).is_parameter
                      : std::ranges::any_of(graph[id].inputs, [&](NodeId input) { return learned[input]; });
  }
  return learned;
}

int64_t group_for(Code code, int64_t depth) {
  if (code != Code::kU4) return depth;
  return depth % 128 != 0 && depth % 32 == 0 ? (depth % 64 == 0 ? 64 : 32) : std::min<int64_t>(depth, 128);
}

}  // namespace

Graph quantize_weights(const Graph& graph, const Quantizing& quantizing) {
  constexpr int64_t kLeastDepth = 16;
  const std::vector<bool> fixed = find_fixed_nodes(graph);
  const std::vector<bool> learned = find_learned(graph);
  const std::vector<bool> chooses = find_choosers(graph);
  return Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
    const Node& node = graph[id];
    if (!is_product(node) || chooses[id] || is_named(node, quantizing.exempt)) return std::nullopt;
    Values operands = rewriter.inputs_of(id);
    const Value weight = operands[1];
    const int64_t depth = weight.shape().back().constant().value_or(0);
    const auto is_repeated = [&](size_t axis) { return weight.size(axis) != 1 && !varies_along(weight, axis); };
    if (!fixed[node.inputs[1]] || !learned[node.inputs[1]] || weight->is<op::Packed>() || is_repeated(0) ||
        compute_type(weight.dtype()) != DType::kF32 || depth < kLeastDepth ||
        element_count(weight.shape()).constant() < kWorthKeepingSmall)
      return std::nullopt;
    operands[1] = quantized(weight, {.code = quantizing.code,
                                     .group = group_for(quantizing.code, depth),
                                     .rounds_input = quantizing.code == Code::kE4M3});
    return rebuild(rewriter.target(), node, operands);
  });
}

Graph unpack_for_other_readers(const Graph& graph) {
  const std::vector<bool> fixed = find_fixed_nodes(graph);
  return Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
    const auto is_packed = [&](NodeId input) { return graph[input].is<op::Packed>(); };
    Values inputs = rewriter.inputs_of(id);
    if (std::ranges::none_of(graph[id].inputs, is_packed)) return std::nullopt;
    const bool is_read_packed = is_product(graph[id]) && is_packed(graph[id].inputs[1]);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool stays = is_read_packed && (i == 1 || !fixed[graph[id].inputs[i]]);
      if (inputs[i]->is<op::Packed>() && !stays) inputs[i] = spelt_out(inputs[i]);
    }
    return rebuild(rewriter.target(), graph[id], inputs);
  });
}

}  // namespace ingot
