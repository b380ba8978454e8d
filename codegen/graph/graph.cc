#include "codegen/graph/graph.h"

#include <algorithm>
#include <bit>

#include "codegen/support/error.h"

namespace ingot {

bool op::Constant::operator==(const Constant& other) const {
  const auto bits = [](auto number) { return std::bit_cast<uint64_t>(number); };
  return value.index() == other.value.index() && std::visit(bits, value) == std::visit(bits, other.value);
}

NodeId Graph::add(Op op, std::vector<NodeId> operands, DType dtype, Shape shape) {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  uint64_t hash = op.index() * kOddMultiplier + static_cast<uint64_t>(dtype);
  for (const NodeId operand : operands) hash = hash * kOddMultiplier + operand;
  for (const Expr& extent : shape) hash = hash * kOddMultiplier + extent.hash();
  const bool is_source = Node{op}.is<op::Input, op::Weight, op::State>();
  const int region = is_source ? 0 : current_region;
  hash = hash * kOddMultiplier + region;
  for (auto [entry, end] = known_nodes.equal_range(hash); entry != end; ++entry) {
    const Node& known = nodes[entry->second];
    if (known.op == op && known.inputs == operands && known.dtype == dtype && known.shape == shape &&
        known.region == region)
      return entry->second;
  }
  known_nodes.emplace(hash, size());
  nodes.push_back({std::move(op), std::move(operands), dtype, std::move(shape), current_origin, region});
  return size() - 1;
}

void Graph::require_at_run_time(Expr condition, const std::string& reason) {
  if (condition != 1 && is_counted(condition)) return checks.push_back({{condition, reason}, current_region});
  for (int region = current_region; region != 0; region = regions[region].parent)
    condition = either(condition, at_least(0, regions[region].trips));
  require(condition != 0, "{}", reason);
  const bool known = condition == 1 || std::ranges::count(requirements, condition, &Requirement::condition) > 0;
  if (!known) requirements.push_back({condition, reason});
}

Graph Graph::empty_copy() const {
  return {.inputs = inputs,
          .sizes = sizes,
          .requirements = requirements,
          .stored = stored,
          .regions = regions,
          .checks = checks,
          .counted_axes = counted_axes};
}

bool Graph::is_counted(Expr e) const {
  return std::ranges::any_of(counts, [&](const CountedSize& count) { return mentions(e, count.symbol.atom()->name); });
}

bool Graph::encloses(int outer, int inner) const {
  return inner == outer || (inner != 0 && encloses(outer, regions[inner].parent));
}

std::vector<NodeId> Graph::roots() const {
  std::vector<NodeId> ids;
  for (const auto* list : {&outputs, &state_updates, &reports}) {
    for (const NamedNode& root : *list) ids.push_back(root.node);
  }
  for (const CountedSize& count : counts) ids.push_back(count.node);
  return ids;
}

std::vector<bool> Graph::live_nodes() const {
  std::vector<bool> live(nodes.size());
  for (const NodeId root : roots()) live[root] = true;
  for (NodeId id = size() - 1; id >= 0; --id) {
    if (!live[id]) continue;
    for (const NodeId input : nodes[id].inputs) live[input] = true;
  }
  return live;
}

std::vector<std::vector<NodeId>> Graph::users() const {
  const std::vector<bool> live = live_nodes();
  std::vector<std::vector<NodeId>> users(nodes.size());
  for (NodeId id = 0; id < size(); ++id) {
    if (!live[id]) continue;
    for (const NodeId input : nodes[id].inputs) {
      if (users[input].empty() || users[input].back() != id) users[input].push_back(id);
    }
  }
  return users;
}

bool is_depthwise(const Graph& graph, const Node& node) {
  if (!node.is<op::Conv>() || node.as<op::Conv>()->groups == 1) return false;
  const Shape& filters = graph[node.inputs[1]].shape;
  return filters.back() == 1 && element_count(filters).constant().value_or(0) > 0;
}

Expr lookup_variable(size_t position, Expr bound) { return Expr::index("g" + std::to_string(position), bound); }

}  // namespace ingot
