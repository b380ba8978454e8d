#include <algorithm>

#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"

namespace ingot {
namespace {

class GateSplitter {
 public:
  explicit GateSplitter(const Graph& graph) : graph_(graph), users_(graph.users()) {}

  std::optional<Value> operator()(Rewriter& rewriter, NodeId id) const {
    if (!graph_[id].is<op::View>()) return std::nullopt;
    const NodeId whole = graph_[id].inputs[0];
    const auto is_half_of_it = [&](NodeId user) {
      const auto* seen = graph_[user].as<op::View>();
      return seen != nullptr && seen->valid == 1 &&
             element_count(graph_[user].shape) * 2 == element_count(graph_[whole].shape);
    };
    const bool is_halved = users_[whole].size() == 2 && std::ranges::all_of(users_[whole], is_half_of_it);
    return is_halved && follows_product(whole) ? std::optional(half_of(rewriter, graph_[id], whole)) : std::nullopt;
  }

 private:
  // Whether it is a mask or a bias on a grouped product that nothing else reads.
  bool follows_product(NodeId id) const {
    return graph_[id].is<op::Elementwise, op::Cast>() && std::ranges::any_of(graph_[id].inputs, [&](NodeId input) {
             return users_[input].size() == 1 && (graph_[input].is<op::GroupedMatmul>() || follows_product(input));
           });
  }

  Value half_of(Rewriter& rewriter, const Node& half, NodeId id) const {
    if (!follows_product(id)) return rebuild(rewriter.target(), half, {rewriter.copy_of(id)});
    Values inputs;
    for (const NodeId input : graph_[id].inputs) inputs.push_back(half_of(rewriter, half, input));
    return rebuild(rewriter.target(), graph_[id], inputs);
  }

  const Graph& graph_;
  std::vector<std::vector<NodeId>> users_;
};

}  // namespace

Graph split_gates(const Graph& graph) { return Rewriter::run(graph, GateSplitter(graph)); }

}  // namespace ingot
