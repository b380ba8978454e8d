#include "codegen/executors/rounding.h"

#include <algorithm>

namespace ingot {
namespace {

using Users = std::vector<std::vector<NodeId>>;

// Whether all the nodes that compute with a value pass the test. Views only hand it on.
bool all_readers(const Graph& graph, const Users& users, const Storage& storage, NodeId id,
                 const std::function<bool(const Node&)>& test) {
  return !storage.contains(id) && std::ranges::all_of(users[id], [&](NodeId user) {
    return graph[user].is<op::View>() ? all_readers(graph, users, storage, user, test) : test(graph[user]);
  });
}

// Whether the last bit of an operand can change no more than the last bits of the result.
bool is_smooth(const Node& reader) {
  const auto* each = reader.as<op::Elementwise>();
  return is_float(reader.dtype) && (each == nullptr || info(each->op).behaviour != ScalarOpInfo::kStepped);
}

// The sums of contractions whose epilogues give only 16-bit results, and what follows from them before memory does.
std::vector<bool> find_epilogue_nodes(const Graph& graph, const Fusion& fusion, const Storage& storage) {
  std::vector<bool> inside(graph.size());
  const auto is_half_if_stored = [&](NodeId id) { return !storage.contains(id) || is_half(graph[id].dtype); };
  for (const Group& group : fusion.groups) {
    if (group.anchor) inside[*group.anchor] = std::ranges::all_of(group.members, is_half_if_stored);
  }
  const auto is_in_registers = [&](NodeId id) { return inside[id] && !storage.contains(id); };
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (std::ranges::any_of(graph[id].inputs, is_in_registers)) inside[id] = true;
  }
  return inside;
}

}  // namespace

std::set<NodeId> find_unrounded(const Graph& graph, const Fusion& fusion, const Storage& storage) {
  const Users users = graph.users();
  const std::vector<bool> in_epilogue = find_epilogue_nodes(graph, fusion, storage);
  std::set<NodeId> unrounded;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!is_half(node.dtype) || node.is<op::View, op::Cast>()) continue;
    const auto may_see_float = [&](const Node& reader) {
      const bool same_operator = reader.origin.name == node.origin.name && reader.origin.layer == node.origin.layer;
      return is_smooth(reader) && (same_operator || in_epilogue[id]);
    };
    if (all_readers(graph, users, storage, id, may_see_float)) unrounded.insert(id);
  }
  return unrounded;
}

}  // namespace ingot
