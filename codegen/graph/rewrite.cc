#include "codegen/graph/rewrite.h"

namespace ingot {

Graph Rewriter::run(const Graph& source, const Rule& rule) {
  Rewriter rewriter(source);
  Graph& target = rewriter.target_;
  target.counts = source.counts;
  const std::vector<bool> live = source.live_nodes();
  for (NodeId id = 0; id < source.size(); ++id) {
    if (!live[id]) {
      rewriter.copies_.push_back(-1);
      continue;
    }
    target.current_origin = source[id].origin;
    target.current_region = source[id].region;
    const std::optional<Value> replacement = rule(rewriter, id);
    rewriter.copies_.push_back(assume_shape(replacement ? *replacement : rewriter.kept(id), source[id].shape).id);
  }
  target.current_region = 0;
  for (size_t i = 0; i < source.counts.size(); ++i) target.counts[i].node = rewriter.copies_[source.counts[i].node];
  for (const auto& [name, node] : source.reports) target.reports.push_back({name, rewriter.copies_[node]});
  for (const auto& [name, node] : source.outputs) {
    target.current_origin = source[node].origin;
    target.outputs.push_back({name, cast(rewriter.copy_of(node), source[node].dtype).id});
  }
  for (const auto& [name, node] : source.state_updates) target.state_updates.push_back({name, rewriter.copies_[node]});
  verify(target);
  return std::move(target);
}

Values Rewriter::inputs_of(NodeId id) {
  Values inputs;
  for (const NodeId input : source_[id].inputs) inputs.push_back(copy_of(input));
  return inputs;
}

}  // namespace ingot
