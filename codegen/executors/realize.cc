#include <algorithm>

#include "codegen/executors/fusion.h"
#include "codegen/executors/long_indices.h"
#include "codegen/graph/layout.h"

namespace ingot {
namespace {

// What inlining a node repeats at each place that reads it.
struct Cost {
  int operations = 0;
  int loads = 0;
  bool costly = false;
  bool gathers = false;
};

constexpr Cost kLoad{0, 1, false};

struct Demand {
  int uses = 0;
  bool repeated = false;   // Some reader needs each element many times.
  bool as_values = false;  // Some reader needs it for more than a lookup's positions.
};

// These cost nothing, so it is their input that is worth keeping.
bool is_transparent(const Graph& graph, const Node& node) {
  const bool widens = node.is<op::Cast>() && byte_size(node.dtype) > byte_size(graph[node.inputs[0]].dtype);
  return widens || node.is<op::View>();
}

bool rereads(const Graph& graph, const Node& reader, size_t operand) {
  if (is_product(reader) || reader.is<op::Attention, op::PagedAttention, op::Conv>()) return true;
  if (reader.region != graph[reader.inputs[operand]].region && graph.regions[reader.region].kind != Region::kIf)
    return true;
  if (!reader.is<op::View, op::Gather>() || operand != 0) return false;
  const Expr source = element_count(graph[reader.inputs[0]].shape);
  const Expr result = element_count(reader.shape);
  const auto at_example = [&](Expr count) { return example_value(count, graph.sizes); };
  return result != source && (at_example(result) >= 2 * at_example(source) || provably_divisible(result, source));
}

std::vector<Demand> count_demand(const Graph& graph, const std::vector<bool>& realized) {
  const std::vector<bool> live = graph.live_nodes();
  std::vector<Demand> demand(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!live[id]) continue;
    const Node& node = graph[id];
    const Demand passed = is_transparent(graph, node) && !realized[id] ? demand[id] : Demand{1, false, true};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const auto earlier = node.inputs.begin() + static_cast<int>(i);
      if (std::find(node.inputs.begin(), earlier, node.inputs[i]) != earlier) continue;
      Demand& of_input = demand[node.inputs[i]];
      of_input.uses = std::min(of_input.uses + passed.uses, 2);
      of_input.repeated |= passed.repeated || rereads(graph, node, i);
      of_input.as_values |= passed.as_values && !(node.is<op::Gather>() && i > 0);
    }
  }
  return demand;
}

Cost own_cost(const Graph& graph, const Node& node) {
  if (const auto* each = node.as<op::Elementwise>()) return {1, 0, info(each->op).behaviour == ScalarOpInfo::kCostly};
  return {node.inputs.empty() || is_transparent(graph, node) ? 0 : 1, 0, false, node.is<op::Gather>()};
}

// A transpose goes through shared memory only for loads whose addresses are known beforehand.
bool turns_looked_up_rows(const Graph& graph, NodeId id, const std::vector<Cost>& costs) {
  constexpr int64_t kManyElements = 1 << 20;
  const Node& node = graph[id];
  return node.is<op::View>() && costs[node.inputs[0]].gathers && transposed_order(graph, id) &&
         example_value(element_count(node.shape), graph.sizes) >= kManyElements;
}

// A few positions that are themselves looked up, such as the types of tokens, take less time than a launch does.
bool is_few_positions(const Graph& graph, const Node& node, Demand demand) {
  constexpr int64_t kFew = 512;
  return node.is<op::Gather>() && demand.uses == 1 && !demand.as_values &&
         example_value(element_count(node.shape), graph.sizes) <= kFew;
}

}  // namespace

std::vector<bool> choose_realized(const Graph& graph, const Claims& claims, bool fuse,
                                  const std::set<NodeId>& recomputed) {
  constexpr int kMostInlinedOperations = 64;
  constexpr int kCheapOperations = 3;
  const std::vector<bool> live = graph.live_nodes();
  std::vector<bool> realized(graph.size());
  for (const NodeId root : graph.roots()) realized[root] = true;
  for (const auto& [id, executor] : claims) {
    realized[id] = true;
    for (const NodeId operand : executor->needs_in_memory(graph, id)) realized[operand] = true;
  }
  const std::vector<Demand> demand = count_demand(graph, realized);

  const std::vector<std::vector<NodeId>> users = graph.users();
  std::vector<Cost> costs(graph.size());
  IndexLengths lengths(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    const Node& node = graph[id];
    const bool is_only_reduced =
        !users[id].empty() && std::ranges::all_of(users[id], [&](NodeId user) { return graph[user].is<op::Reduce>(); });
    if (lengths.add(id, realized) || (!is_only_reduced && turns_looked_up_rows(graph, id, costs))) {
      realized[node.inputs[0]] = true;
      costs[node.inputs[0]] = kLoad;
    }
    Cost cost = own_cost(graph, node);
    for (const NodeId input : std::set(node.inputs.begin(), node.inputs.end())) {
      cost = {cost.operations + costs[input].operations, cost.loads + costs[input].loads,
              cost.costly || costs[input].costly, cost.gathers || costs[input].gathers};
    }
    const int cheap_loads = is_few_positions(graph, node, demand[id]) ? 2 : 1;
    const bool cheap = !cost.costly && cost.loads <= cheap_loads && cost.operations <= kCheapOperations;
    const bool shared = (demand[id].uses > 1 || demand[id].repeated) && !recomputed.contains(id);
    const bool worth_keeping = !fuse || (shared && !cheap) || cost.operations > kMostInlinedOperations;
    if (node.is<op::Input, op::Weight, op::State, op::Reduce, op::Piece, op::Assembly, op::Carried, op::Next, op::Close,
                op::Exit>() ||
        (worth_keeping && !node.is<op::Packed>() && own_cost(graph, node).operations > 0)) {
      realized[id] = true;
    }
    costs[id] = realized[id] ? kLoad : cost;
  }
  return realized;
}

}  // namespace ingot
