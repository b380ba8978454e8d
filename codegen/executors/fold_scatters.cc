#include "codegen/executors/fold_scatters.h"

#include <algorithm>

namespace ingot {
namespace {

// Where the values are neighbouring columns of every row of the product, each taken once.
std::optional<FoldedScatter> as_columns(const Graph& graph, NodeId scatter, const Shape& product) {
  const Node& values = graph[graph[scatter].inputs[1]];
  const auto& seen = *values.as<op::View>();
  const Index at = axis_variables(values.shape);
  const Expr offset = flatten(seen.index, graph[values.inputs[0]].shape);
  const size_t last = at.size() - 1;
  // Heads may lie before or after the tokens. At `last` there are none.
  for (size_t heads = at.size(); seen.valid == 1 && heads-- > 0;) {
    FoldedScatter folded{scatter, values.inputs[0], 0, {}, {heads}};
    if (heads != last) folded.column_axes.push_back(last);
    for (size_t axis = 0; axis < last; ++axis) {
      if (axis != heads) folded.row_axes.push_back(axis);
    }
    const Shape rows = at_axes(values.shape, folded.row_axes);
    const Shape columns = at_axes(values.shape, folded.column_axes);
    folded.first_column = offset - flatten(at_axes(at, folded.row_axes), rows) * product[1] -
                          flatten(at_axes(at, folded.column_axes), columns);
    const int64_t first = folded.first_column.constant().value_or(-1);
    if (first >= 0 && first % FoldedScatter::kLanes == 0 && element_count(rows) == product[0] &&
        element_count(columns).constant() && provably_divisible(columns.back(), FoldedScatter::kLanes) &&
        provably_non_negative(product[1] - first - element_count(columns)))
      return folded;
  }
  return std::nullopt;
}

class ScatterFolder {
 public:
  ScatterFolder(Lowering& lowering, const Claims& claims, const Fusion& fusion, const std::set<size_t>& replaced)
      : lowering_(lowering), graph_(lowering.graph), claims_(claims), fusion_(fusion), replaced_(replaced) {
    for (size_t position = 0; position < fusion.groups.size(); ++position) {
      for (const NodeId id : nodes_of(position)) group_of_[id] = position;
    }
  }

  bool fold(size_t position) {
    const NodeId id = fusion_.groups[position].anchor.value_or(-1);
    if (id < 0 || !replaces_in_place(id)) return false;
    const NodeId values = graph_[id].inputs[1];
    if (!graph_[values].is<op::View>() || graph_[values].shape.empty() || group_of_.contains(values)) return false;
    const NodeId source = graph_[values].inputs[0];
    if (!group_of_.contains(source)) return false;
    const size_t earlier = group_of_.at(source);
    const Group& product = fusion_.groups[earlier];
    if (!has_plain_epilogue(product) || product.region != fusion_.groups[position].region ||
        !has_operands_by(earlier, position, source) || is_touched_between(earlier, position, lowering_.storage.at(id)))
      return false;
    const NodeId anchor = product.anchor.value_or(0);
    const std::optional<FoldedScatter> folded = as_columns(graph_, id, graph_[anchor].shape);
    if (folded) lowering_.takes_scatters[anchor].push_back(*folded);
    return folded.has_value();
  }

 private:
  std::vector<NodeId> nodes_of(size_t position) const {
    std::vector<NodeId> nodes = fusion_.groups[position].members;
    if (const std::optional<NodeId> anchor = fusion_.groups[position].anchor) nodes.push_back(*anchor);
    return nodes;
  }

  bool is_in(NodeId id, BufferId buffer) const {
    return lowering_.storage.contains(id) && lowering_.storage.at(id) == buffer;
  }

  bool replaces_in_place(NodeId id) const {
    const auto* scatter = graph_[id].as<op::Scatter>();
    return scatter != nullptr && scatter->combine == Combine::kReplace && lowering_.storage.contains(id) &&
           !fusion_.reads_own_destination.contains(id) && is_in(graph_[id].inputs[0], lowering_.storage.at(id));
  }

  bool has_plain_epilogue(const Group& group) const {
    const auto claim = claims_.find(group.anchor.value_or(-1));
    if (claim == claims_.end()) return false;
    const Node& node = graph_[claim->first];
    return node.is<op::Matmul>() && node.shape.size() == 2 && group.anchor_step == 1 && group.count != 0 &&
           claim->second->epilogue_reach(node) > 0;
  }

  // The product's own kernel may do the work of a row kernel just before it, or of one that has been replaced.
  bool has_operands_by(size_t product, size_t scatter, NodeId source) const {
    const Node& node = graph_[fusion_.groups[scatter].anchor.value_or(0)];
    std::set<NodeId> seen;
    for (std::vector<NodeId> pending(node.inputs.begin() + 2, node.inputs.end()); !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (id == source) return false;
      if (seen.insert(id).second && !lowering_.storage.contains(id))
        pending.insert(pending.end(), graph_[id].inputs.begin(), graph_[id].inputs.end());
    }
    return std::ranges::all_of(fusion_.reads[scatter], [&](NodeId read) {
      if (read == source || !group_of_.contains(read)) return true;
      const size_t maker = group_of_.at(read);
      const bool is_rows = fusion_.groups[maker].width.has_value();
      return maker + (is_rows ? 1 : 0) < product && !(is_rows && replaced_.contains(maker));
    });
  }

  bool is_touched_between(size_t product, size_t scatter, BufferId buffer) const {
    const auto is_there = [&](NodeId id) { return is_in(id, buffer); };
    const bool has_prologue = product > 0 && fusion_.groups[product - 1].width;
    for (size_t position = product - (has_prologue ? 1 : 0); position < scatter; ++position) {
      if (std::ranges::any_of(fusion_.reads[position], is_there) || std::ranges::any_of(nodes_of(position), is_there))
        return true;
    }
    return false;
  }

  Lowering& lowering_;
  const Graph& graph_;
  const Claims& claims_;
  const Fusion& fusion_;
  const std::set<size_t>& replaced_;
  std::map<NodeId, size_t> group_of_;
};

}  // namespace

void fold_scatters(Lowering& lowering, const Claims& claims, const Fusion& fusion, std::set<size_t>& replaced) {
  ScatterFolder folder(lowering, claims, fusion, replaced);
  for (size_t position = 0; position < fusion.groups.size(); ++position) {
    if (folder.fold(position)) replaced.insert(position);
  }
}

}  // namespace ingot
