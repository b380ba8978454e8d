#include "codegen/executors/few_rows.h"

#include <algorithm>

#include "codegen/kernels/gemm/streamed_gemm.h"

namespace ingot {
namespace {

// Blocks repeat the prologue while others already store results, so nothing may be written in place.
bool stores_only_afresh(const Lowering& lowering, const Group& group, const std::set<NodeId>& prologue_reads) {
  std::vector<NodeId> nodes = group.members;
  if (group.anchor) nodes.push_back(*group.anchor);
  return std::ranges::all_of(nodes, [&](NodeId id) {
    const auto stored = lowering.storage.find(id);
    if (stored == lowering.storage.end()) return true;
    const Buffer& buffer = lowering.plan.buffers[stored->second];
    const auto is_same = [&](NodeId read) {
      return lowering.storage.contains(read) && lowering.storage.at(read) == stored->second;
    };
    return buffer.role != Role::kState && buffer.in_place_of < 0 && std::ranges::none_of(prologue_reads, is_same);
  });
}

// Other than as the product's rows.
bool is_read_elsewhere(const Graph& graph, const Fusion& fusion, size_t position, NodeId rows) {
  for (size_t other = position + 1; other < fusion.groups.size(); ++other) {
    if (fusion.reads[other].contains(rows)) return true;
  }
  const NodeId product = fusion.groups[position].anchor.value_or(0);
  std::vector<NodeId> pending = fusion.groups[position].members;
  pending.push_back(graph[product].inputs[1]);
  std::set<NodeId> seen = {product};
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (id == rows) return true;
    if (id > rows && seen.insert(id).second)
      pending.insert(pending.end(), graph[id].inputs.begin(), graph[id].inputs.end());
  }
  return false;
}

}  // namespace

int streamed_rows(const Lowering& lowering, const Claims& claims, const Fusion& fusion, size_t position) {
  if (position == fusion.groups.size()) return 0;
  const Group& group = fusion.groups[position];
  const auto claim = group.anchor && group.count != 0 ? claims.find(*group.anchor) : claims.end();
  if (claim == claims.end() || !claim->second->leaves_few_rows() || !lowering.graph[claim->first].is<op::Matmul>())
    return 0;
  return most_streamed_rows(lowering, group);
}

int folded_rows(const Lowering& lowering, const Claims& claims, const Fusion& fusion, size_t position) {
  if (position == 0 || streamed_rows(lowering, claims, fusion, position) == 0) return 0;
  const Graph& graph = lowering.graph;
  const Group& product = fusion.groups[position];
  const Group& before = fusion.groups[position - 1];
  const NodeId operand = staged_operand(graph, product);
  const NodeId rows = dense_holder(graph, operand);
  if (before.anchor || !before.column_members.empty() || before.region != product.region ||
      before.width != graph[operand].shape.back() || std::ranges::count(element_members(before), rows) == 0)
    return 0;
  const auto stored = lowering.storage.find(rows);
  const std::set<NodeId>& reads = fusion.reads[position - 1];
  const bool can_fold = stored != lowering.storage.end() &&
                        lowering.plan.buffers[stored->second].role == Role::kTemporary &&
                        graph[rows].is<op::Elementwise, op::Cast>() && std::ranges::count(graph.roots(), rows) == 0 &&
                        !is_read_elsewhere(graph, fusion, position, rows) &&
                        stores_only_afresh(lowering, before, reads) && stores_only_afresh(lowering, product, reads);
  return can_fold ? most_folded_rows(lowering, product) : 0;
}

}  // namespace ingot
