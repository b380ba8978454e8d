// Carries out what precision.cc decides. Kernels compute in float whatever a node's type, so this changes only how
// values are stored and multiplied.
#include <algorithm>
#include <set>

#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

class Narrower {
 public:
  Narrower(const Graph& graph, DType half, const std::vector<NodePrecision>& choices)
      : graph_(graph), half_(half), choices_(choices), fixed_(find_fixed_nodes(graph)) {}

  std::optional<Value> operator()(Rewriter& rewriter, NodeId id) const {
    Node node = graph_[id];
    if (fixed_[id] || node.dtype != DType::kF32) return std::nullopt;
    const NodePrecision& choice = choices_[id];
    const DType stored = choice.is_half ? half_ : DType::kF32;
    Values inputs = rewriter.inputs_of(id);
    if (is_product(node) || node.is<op::Conv, op::Attention, op::Recurrence>()) {
      for (size_t i = 0; i < std::min<size_t>(inputs.size(), is_product(node) ? 2 : 3); ++i)
        inputs[i] = choice.has_half_operands ? as_half(rewriter, node.inputs[i]) : cast(inputs[i], DType::kF32);
    } else if (node.is<op::Concat, op::Gather, op::Scatter>() && (choice.is_half || choice.has_half_operands)) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (only_moves(node, i)) inputs[i] = as_half(rewriter, node.inputs[i]);
      }
    } else if (node.is<op::Scatter, op::Scan, op::Softmax>()) {
      inputs[0] = cast(inputs[0], DType::kF32);
    }
    if (node.is<op::Softmax>()) return cast(rebuild(rewriter.target(), node, inputs), stored);
    node.dtype = stored;
    return rebuild(rewriter.target(), node, inputs);
  }

 private:
  // Work on weights alone stays float32, and is rounded once where it meets the model.
  Value as_half(Rewriter& rewriter, NodeId id) const {
    const Node& node = graph_[id];
    if (fixed_[id] && node.is<op::View>()) return rebuild(rewriter.target(), node, {as_half(rewriter, node.inputs[0])});
    return cast(rewriter.copy_of(id), half_, fixed_[id] && !node.is<op::Constant>());
  }

  const Graph& graph_;
  DType half_;
  const std::vector<NodePrecision>& choices_;
  std::vector<bool> fixed_;
};

}  // namespace

Graph narrow(const Graph& graph, const Narrowing& narrowing, std::vector<KeptFloat>& kept) {
  const std::vector<NodePrecision> choices = choose_precision(graph, narrowing);
  std::set<std::string> half_states = narrowing.half_states;
  std::set<std::pair<std::string, std::string_view>> told;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.is<op::State>() && choices[id].is_half) half_states.insert(node.as<op::State>()->name);
    const std::string& place = node.origin.layer.empty() ? node.origin.name : node.origin.layer;
    if (!choices[id].reason.empty() && told.emplace(place, choices[id].reason).second)
      kept.push_back({place, std::string(choices[id].reason)});
  }
  Graph result = Rewriter::run(graph, Narrower(graph, narrowing.half, choices));
  for (size_t i = 0; i < graph.state_updates.size(); ++i) {
    const auto& [name, original] = graph.state_updates[i];
    NodeId& update = result.state_updates[i].node;
    update = cast({&result, update}, half_states.contains(name) ? narrowing.half : graph[original].dtype).id;
  }
  return result;
}

}  // namespace ingot
