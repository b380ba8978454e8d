#include "codegen/executors/buffers.h"

#include <algorithm>

namespace ingot {
namespace {

class BufferAssigner {
 public:
  BufferAssigner(const Graph& graph, const Fusion& fusion, Plan& plan)
      : graph_(graph), fusion_(fusion), plan_(plan), users_(graph.users()) {}

  Placement run() {
    for (size_t group = 0; group < fusion_.groups.size(); ++group) {
      for (const NodeId node : fusion_.reads[group]) last_read_[node] = static_cast<int>(group);
    }
    add_boundary_buffers();
    const std::vector<bool> live = graph_.live_nodes();
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (live[id] && graph_[id].is<op::Assembly>())
        assemblies_[graph_[graph_[id].inputs[0]].as<op::Piece>()->whole].push_back(id);
    }
    for (size_t group = 0; group < fusion_.groups.size(); ++group) {
      if (const std::optional<NodeId> anchor = fusion_.groups[group].anchor)
        place_anchor(*anchor, static_cast<int>(group));
      for (const NodeId member : fusion_.groups[group].members) place(member, static_cast<int>(group));
    }
    return std::move(placement_);
  }

 private:
  BufferId add_buffer(const std::string& name, Role role, NodeId like, int position = -1) {
    return plan_.add_buffer({name, role, graph_[like].dtype, graph_[like].shape, position});
  }

  void hold(NodeId id, BufferId buffer) {
    placement_.storage[id] = buffer;
    holders_[buffer].push_back(id);
    if (last_read_.contains(id)) needed_until_[buffer] = std::max(needed_until_[buffer], last_read_.at(id));
  }

  void add_boundary_buffers() {
    for (int i = 0; i < std::ssize(graph_.inputs); ++i) {
      const GraphInput& input = graph_.inputs[i];
      plan_.add_buffer({.name = input.name,
                        .role = Role::kInput,
                        .dtype = input.dtype,
                        .shape = input.shape,
                        .position = i,
                        .on_host = input.on_host,
                        .is_cache = input.is_cache});
    }
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      const NamedNode& output = graph_.outputs[i];
      destinations_[output.node] = add_buffer(output.name, Role::kOutput, output.node, i);
    }
    for (int i = 0; i < std::ssize(graph_.reports); ++i)
      destinations_[graph_.reports[i].node] =
          add_buffer(graph_.reports[i].name, Role::kReport, graph_.reports[i].node, 1 + i);
    std::map<std::string, BufferId> states;
    for (const auto& [name, node] : graph_.state_updates) {
      states[name] = add_buffer(name, Role::kState, node);
      if (!graph_[node].is<op::State>()) destinations_[node] = states[name];
    }
    for (const auto& [id, unused] : last_read_) {
      const Node& node = graph_[id];
      if (const auto* input = node.as<op::Input>()) hold(id, input->position);
      if (const auto* state = node.as<op::State>()) hold(id, states.at(state->name));
      if (const auto* weight = node.as<op::Weight>()) hold(id, add_buffer(weight->name, Role::kWeight, id));
    }
  }

  // A user's plan writes all of its results at once, so they are placed with it.
  void place_anchor(NodeId id, int group) {
    if (graph_[id].is<op::Result>()) return;
    if (graph_[id].is<op::Close>()) return place_exits(id);
    if (!graph_[id].is<op::External>()) return place(id, group);
    for (const Group& later : fusion_.groups) {
      if (later.anchor && graph_[*later.anchor].inputs == std::vector{id}) place(*later.anchor, group);
    }
  }

  void place_carried(NodeId id) {
    const BufferId buffer = add_buffer(graph_[id].origin.name, Role::kTemporary, id);
    hold(id, buffer);
    const Node& close = graph_[users_[id].back()];
    const auto slot = static_cast<size_t>(std::ranges::find(close.inputs, id) - close.inputs.begin());
    if (const NodeId next = close.inputs[close.as<op::Close>()->carried + slot]; next != id)
      destinations_[next] = buffer;
  }

  void place_exits(NodeId close) {
    for (const NodeId exit : users_[close])
      hold(exit, placement_.storage.at(graph_[close].inputs[graph_[exit].as<op::Exit>()->slot]));
  }

  // The node that this one may overwrite, which nothing else in its launches reads.
  std::optional<NodeId> overwritten(NodeId id) const {
    const Node& node = graph_[id];
    if (node.is<op::Scatter>() && !fusion_.reads_own_destination.contains(id)) return node.inputs[0];
    const auto* result = node.as<op::Result>();
    if (result == nullptr || result->updates < 0) return std::nullopt;
    const std::vector<NodeId>& operands = graph_[node.inputs[0]].inputs;
    const NodeId old = operands[result->updates];
    const auto reads_old = [&](NodeId operand) {
      return operand == old || (graph_[operand].is<op::View>() && graph_[operand].inputs[0] == old);
    };
    return std::ranges::count_if(operands, reads_old) == 1 ? std::optional(old) : std::nullopt;
  }

  // Whether all that is still to be read of a node lies apart from what a scatter writes, as keys do from values.
  bool is_read_only_beside(NodeId id, const Node& writer) const {
    const auto* write = writer.as<op::Scatter>();
    return write != nullptr && std::ranges::all_of(users_[id], [&](NodeId user) {
             if (graph_[user].is<op::Scatter>() && overwritten(user) == id)
               return &graph_[user] == &writer || placement_.storage.contains(user);
             const auto* seen = graph_[user].as<op::View>();
             const auto overlap = [](Expr a, Expr b) {
               return a.range().low <= b.range().high && b.range().low <= a.range().high;
             };
             return seen != nullptr && !std::ranges::equal(seen->index, write->index, overlap);
           });
  }

  // The buffer of the overwritten node, if nothing needs the old contents afterwards.
  std::optional<BufferId> reusable_destination(NodeId id, int group) const {
    const NodeId old = overwritten(id).value_or(-1);
    if (!placement_.storage.contains(old) || destinations_.contains(old)) return std::nullopt;
    // The next turn of a loop would find it changed.
    const auto* carried = graph_[old].as<op::Carried>();
    if ((carried != nullptr ? carried->region : graph_[old].region) != graph_[id].region) return std::nullopt;
    for (const NodeId holder : holders_.at(placement_.storage.at(old))) {
      const bool is_needed = last_read_.contains(holder) && last_read_.at(holder) >= group + (holder == old ? 1 : 0);
      if (is_needed && !is_read_only_beside(holder, graph_[id])) return std::nullopt;
    }
    const Buffer& buffer = plan_.buffers[placement_.storage.at(old)];
    return buffer.role == Role::kTemporary || buffer.role == Role::kState ? std::optional(placement_.storage.at(old))
                                                                          : std::nullopt;
  }

  const std::vector<NodeId>& assemblies_of(NodeId piece) const {
    return assemblies_.at(graph_[piece].as<op::Piece>()->whole);
  }

  // The first piece of a whole decides where that lies.
  void place_piece(NodeId id, int group) {
    const std::vector<NodeId>& sharing = assemblies_of(id);
    if (!placement_.storage.contains(sharing[0])) {
      const auto root =
          std::ranges::find_if(sharing, [&](NodeId assembly) { return destinations_.contains(assembly); });
      const NodeId leader = root != sharing.end() ? *root : sharing[0];
      place(leader, group);
      for (const NodeId assembly : sharing) hold(assembly, placement_.storage.at(leader));
    }
    placement_.storage[id] = placement_.storage.at(sharing[0]);
  }

  void place(NodeId id, int group) {
    if (graph_[id].is<op::Piece>()) return place_piece(id, group);
    if (graph_[id].is<op::Carried>()) return place_carried(id);
    const std::optional<BufferId> reusable = reusable_destination(id, group);
    const auto temporary = [&] { return add_buffer(graph_[id].origin.name, Role::kTemporary, id); };
    const auto destination = destinations_.find(id);
    if (destination == destinations_.end()) {
      if (last_read_.contains(id)) hold(id, reusable ? *reusable : temporary());
      return;
    }
    const BufferId wanted = destination->second;
    const bool is_free = !needed_until_.contains(wanted) || needed_until_.at(wanted) < group || reusable == wanted;
    hold(id, is_free ? wanted : temporary());
    if (!is_free) placement_.commits[graph_[id].region].emplace_back(placement_.storage.at(id), wanted);
  }

  const Graph& graph_;
  const Fusion& fusion_;
  Plan& plan_;
  std::vector<std::vector<NodeId>> users_;
  Placement placement_;
  std::map<BufferId, std::vector<NodeId>> holders_;
  std::map<NodeId, int> last_read_;
  std::map<BufferId, int> needed_until_;
  std::map<NodeId, BufferId> destinations_;
  std::map<int, std::vector<NodeId>> assemblies_;
};

}  // namespace

void separate_roots(Graph& graph) {
  std::set<NodeId> taken;
  for (auto* roots : {&graph.outputs, &graph.state_updates, &graph.reports}) {
    for (NamedNode& root : *roots) {
      const Node& node = graph[root.node];
      if (roots == &graph.state_updates && node.op == Op(op::State{root.name})) continue;
      // The host's memory is for the host to read, and not for later kernels.
      if (roots != &graph.reports && !node.is<op::Input, op::Weight, op::State, op::Exit>() &&
          taken.insert(root.node).second)
        continue;
      // Appended directly, since an equal node must not be found in its place.
      graph.nodes.push_back(
          {op::View{axis_variables(node.shape)}, {root.node}, node.dtype, node.shape, {root.name, ""}});
      root.node = graph.size() - 1;
    }
  }
}

Placement assign_buffers(const Graph& graph, const Fusion& fusion, Plan& plan) {
  return BufferAssigner(graph, fusion, plan).run();
}

}  // namespace ingot
