#include "codegen/executors/assemble.h"

#include <algorithm>
#include <map>

#include "codegen/graph/rewrite.h"

namespace ingot {
namespace {

constexpr size_t kMostTestedParts = 4;

Expr elements_from(const Shape& shape, size_t axis) {
  return element_count(Shape(shape.begin() + static_cast<int>(axis), shape.end()));
}

class Assembler {
 public:
  Assembler(const Graph& graph, const std::vector<bool>& realized) : graph_(graph) {
    const std::vector<bool> live = graph.live_nodes();
    std::vector<NodeId> concats;
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (!live[id] || !graph[id].is<op::Concat>() || element_count(graph[id].shape) == 0) continue;
      concats.push_back(id);
      parts_[id] = flat_parts(id);
    }
    std::ranges::stable_sort(concats, std::greater(), [&](NodeId id) { return parts_.at(id).size(); });
    std::multimap<NodeId, NodeId> by_first_part;
    for (const NodeId id : concats) {
      const std::vector<NodeId>& parts = parts_.at(id);
      for (auto [entry, end] = by_first_part.equal_range(parts[0]); entry != end; ++entry) {
        if (starts(id, entry->second)) wholes_.emplace(id, entry->second);
      }
      const bool is_worth_it = parts.size() > kMostTestedParts || (realized[id] && has_long_runs(id));
      if (is_worth_it && wholes_.emplace(id, id).second) by_first_part.emplace(parts[0], id);
    }
  }

  std::optional<Value> operator()(Rewriter& rewriter, NodeId id) const {
    if (!wholes_.contains(id)) return std::nullopt;
    Graph& target = rewriter.target();
    const Node& whole = graph_[wholes_.at(id)];
    const size_t axis = axis_of(id);
    Values pieces;
    Expr start = 0;
    for (const NodeId part : parts_.at(id)) {
      target.current_origin = graph_[part].origin;
      const Value value = cast(rewriter.copy_of(part), whole.dtype);
      const op::Piece piece{wholes_.at(id), start, elements_from(value.shape(), axis),
                            elements_from(whole.shape, axis)};
      pieces.push_back(add_node(target, piece, {value}, whole.dtype, value.shape()));
      start = start + piece.run;
    }
    target.current_origin = graph_[id].origin;
    return slice(add_node(target, op::Assembly{}, pieces, whole.dtype, whole.shape), axis, 0, graph_[id].shape[axis]);
  }

 private:
  size_t axis_of(NodeId id) const { return graph_[id].as<op::Concat>()->axis; }

  std::vector<NodeId> flat_parts(NodeId id) const {
    std::vector<NodeId> parts;
    for (const NodeId input : graph_[id].inputs) {
      const bool is_nested =
          parts_.contains(input) && axis_of(input) == axis_of(id) && graph_[input].dtype == graph_[id].dtype;
      std::ranges::copy(is_nested ? parts_.at(input) : std::vector{input}, std::back_inserter(parts));
    }
    return parts;
  }

  bool starts(NodeId id, NodeId whole) const {
    return graph_[id].region == graph_[whole].region && axis_of(id) == axis_of(whole) &&
           graph_[id].dtype == graph_[whole].dtype &&
           std::ranges::mismatch(parts_.at(id), parts_.at(whole)).in1 == parts_.at(id).end();
  }

  // Parts that interleave closely are better written together.
  bool has_long_runs(NodeId id) const {
    constexpr int64_t kSectorBytes = 32;
    return std::ranges::all_of(parts_.at(id), [&](NodeId part) {
      const int64_t run = example_value(elements_from(graph_[part].shape, axis_of(id)), graph_.sizes);
      return byte_count(graph_[id].dtype, run) >= kSectorBytes;
    });
  }

  const Graph& graph_;
  std::map<NodeId, std::vector<NodeId>> parts_;
  std::map<NodeId, NodeId> wholes_;
};

}  // namespace

Graph assemble_concats(const Graph& graph, const std::vector<bool>& realized) {
  return Rewriter::run(graph, Assembler(graph, realized));
}

}  // namespace ingot
