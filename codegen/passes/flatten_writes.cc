#include <map>
#include <utility>

#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"

namespace ingot {
namespace {

// Whether `outer` puts back a slice of its destination that its values have only written into.
bool puts_back_slice(const Graph& graph, const Node& outer) {
  const auto* write = outer.as<op::Scatter>();
  if (write == nullptr || write->combine != Combine::kReplace || !write->bounds.empty()) return false;
  const Node& inner = graph[outer.inputs[1]];
  if (!inner.is<op::Scatter>() || inner.region != outer.region || inner.dtype != outer.dtype) return false;
  const Node& slice = graph[inner.inputs[0]];
  const auto* seen = slice.as<op::View>();
  return seen != nullptr && seen->valid == 1 && slice.inputs[0] == outer.inputs[0] &&
         provably_equal(flatten(seen->index, outer.shape), flatten(write->index, outer.shape));
}

// For each write into a slice, the write that puts the slice back.
std::map<NodeId, NodeId> find_nested_writes(const Graph& graph) {
  std::map<NodeId, NodeId> outer_of;
  const std::vector<bool> live = graph.live_nodes();
  for (NodeId id = 0; id < graph.size(); ++id) {
    const bool is_nested = live[id] && puts_back_slice(graph, graph[id]);
    if (is_nested && !puts_back_slice(graph, graph[graph[id].inputs[1]])) outer_of.emplace(graph[id].inputs[1], id);
  }
  return outer_of;
}

}  // namespace

Graph flatten_nested_writes(const Graph& graph) {
  const std::map<NodeId, NodeId> outer_of = find_nested_writes(graph);
  if (outer_of.empty()) return graph;
  std::map<NodeId, Value> written;
  return flatten_nested_writes(Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
    if (written.contains(id)) return written.at(id);
    if (!outer_of.contains(id)) return std::nullopt;
    const Node& slice = graph[graph[id].inputs[0]];
    const Index& place = slice.as<op::View>()->index;
    op::Scatter write = *graph[id].as<op::Scatter>();
    const Substitution at = at_index(std::exchange(write.index, place));
    for (Expr& position : write.index) position = substitute(position, at);
    const Values inputs = rewriter.inputs_of(id);
    const Value whole =
        scatter(rewriter.copy_of(slice.inputs[0]), inputs[1], write, {inputs.begin() + 2, inputs.end()}, write.combine);
    written[outer_of.at(id)] = whole;
    return view(whole, slice.shape, place);
  }));
}

}  // namespace ingot
