#include "codegen/kernels/builder/group.h"

#include <algorithm>

namespace ingot {

Expr row_count(const Graph& graph, const Group& group) {
  if (!group.row_members.empty()) return element_count(graph[group.row_members[0]].shape);
  return floor_div(group.count, group.width.value_or(1));
}

std::vector<NodeId> element_members(const Group& group) {
  std::vector<NodeId> members = group.members;
  std::erase_if(members, [&](NodeId id) {
    return std::ranges::count(group.row_members, id) + std::ranges::count(group.column_members, id) > 0;
  });
  return members;
}

std::vector<NodeId> column_sums_of(const Graph& graph, const Group& group) {
  std::vector<NodeId> sums = group.column_members;
  std::erase_if(sums, [&](NodeId id) { return !graph[id].is<op::Reduce>(); });
  return sums;
}

int64_t count_stored_element_members(const Lowering& lowering, const Group& group) {
  return std::ranges::count_if(element_members(group), [&](NodeId id) { return lowering.storage.contains(id); });
}

StridedSource dense_source(const Graph& graph, NodeId id) {
  const Shape& shape = graph[id].shape;
  Strided layout{0, std::vector<Expr>(shape.size())};
  Expr stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride = stride * shape[axis]) {
    layout.strides[axis] = shape[axis] == 1 ? 0 : stride;
  }
  return {id, layout};
}

StridedSource strided_source(const Graph& graph, NodeId id) {
  const auto* seen = graph[id].as<op::View>();
  if (seen == nullptr || seen->valid != 1) return dense_source(graph, id);
  const NodeId source = graph[id].inputs[0];
  const std::optional<Strided> layout = as_strided(flatten(seen->index, graph[source].shape), graph[id].shape.size());
  return layout ? StridedSource{source, *layout} : dense_source(graph, id);
}

NodeId dense_holder(const Graph& graph, NodeId id) {
  const auto [source, layout] = strided_source(graph, id);
  return layout.start == 0 && layout.strides == dense_source(graph, id).layout.strides ? source : id;
}

}  // namespace ingot
