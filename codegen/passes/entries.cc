// Several graphs as the entries of one model.
#include <algorithm>
#include <map>
#include <utility>

#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {

namespace {

using Names = std::map<std::string, std::string>;

bool has_type_of(const Tensor& a, const Tensor& b) { return a.dtype == b.dtype && a.shape == b.shape; }

bool is_same(const Tensor& a, const Tensor& b) { return has_type_of(a, b) && a.bytes.view() == b.bytes.view(); }

// Untrained norms and biases are alike by chance, and a later checkpoint would tell them apart.
bool is_distinctive(const Tensor& tensor) {
  const std::string_view bytes = tensor.bytes.view();
  const auto width = static_cast<size_t>(byte_size(tensor.dtype));
  return bytes.size() > 16 * width && bytes.substr(width) != bytes.substr(0, bytes.size() - width);
}

// All the entries' stored tensors, each under one name.
class Store {
 public:
  explicit Store(const std::vector<NamedGraph>& entries) {
    for (const auto& [entry, graph] : entries) {
      for (const NamedNode& update : graph.state_updates) states_.insert(update.name);
    }
  }

  Names add(const NamedGraph& entry) {
    const std::map<std::string, StoredTensor> earlier = stored;
    Names names;
    for (const auto& [name, own] : entry.graph.stored) {
      const auto is_state = [&](const std::string& other) { return states_.contains(other); };
      const auto matches = [&](const auto& other) {
        return !is_state(name) && !is_state(other.first) && is_same(other.second.tensor, own.tensor) &&
               is_distinctive(own.tensor);
      };
      auto found = earlier.find(name);
      const bool is_shared = found != earlier.end() && is_same(found->second.tensor, own.tensor);
      require(is_shared || found == earlier.end() || !is_state(name),
              "the entries share the state '{}', but {} gives it another type, shape or first value", name, entry.name);
      const std::string fresh = found == earlier.end() ? name : entry.name + "." + name;
      if (!is_shared) found = std::ranges::find_if(earlier, matches);
      names[name] = found != earlier.end() ? found->first : fresh;
      StoredTensor& kept = stored.try_emplace(names[name], own).first->second;
      if (found != earlier.end() && !is_shared) kept.tied_names.push_back(name);
    }
    return names;
  }

  // What one entry writes is state for all of them.
  Graph adopted(const Graph& graph, const Names& names) const {
    std::map<std::string, NodeId> only_read;
    Graph result = Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
      const Node& node = graph[id];
      const auto* weight = node.as<op::Weight>();
      if (weight == nullptr) return std::nullopt;
      const std::string& name = names.at(weight->name);
      const Value leaf =
          add_node(rewriter.target(), states_.contains(name) ? Op(op::State{name}) : Op(op::Weight{name}), {},
                   node.dtype, node.shape);
      if (states_.contains(name)) only_read[name] = leaf.id;
      return leaf;
    });
    for (const auto& [name, id] : only_read) result.state_updates.push_back({name, id});
    result.stored = stored;
    return result;
  }

  std::map<std::string, StoredTensor> stored;

 private:
  std::set<std::string> states_;
};

Narrowing agreed_on_states(const std::vector<NamedGraph>& entries, Narrowing narrowing) {
  for (size_t known = SIZE_MAX; std::exchange(known, narrowing.wide_states.size()) != narrowing.wide_states.size();) {
    for (const auto& [entry, graph] : entries) {
      const std::vector<NodePrecision> choices = choose_precision(graph, narrowing);
      const std::vector<bool> live = graph.live_nodes();
      for (NodeId id = 0; id < graph.size(); ++id) {
        if (const auto* state = graph[id].as<op::State>(); state != nullptr && live[id])
          (choices[id].is_half ? narrowing.half_states : narrowing.wide_states).insert(state->name);
      }
    }
  }
  std::erase_if(narrowing.half_states, [&](const std::string& name) { return narrowing.wide_states.contains(name); });
  return narrowing;
}

std::set<std::string> read_by_several(const std::vector<NamedGraph>& entries) {
  std::set<std::string> read;
  std::set<std::string> shared;
  for (const auto& [entry, graph] : entries) {
    std::set<std::string> own;
    for (const NamedNode& update : graph.state_updates) own.insert(update.name);
    for (const Node& node : graph.nodes) {
      if (const auto* weight = node.as<op::Weight>()) own.insert(weight->name);
      if (const auto* state = node.as<op::State>()) own.insert(state->name);
    }
    for (const std::string& name : own) {
      if (!read.insert(name).second) shared.insert(name);
    }
  }
  return shared;
}

// Adds an entry's transforms to all of them. A weight that is made in the same way again is stored once.
Graph with_shared_weights(const Prepared& entry, const std::string& name, Graph& all) {
  std::vector<NodeId> ids;
  for (const Node& node : entry.weights.nodes) {
    std::vector<NodeId> inputs;
    for (const NodeId input : node.inputs) inputs.push_back(ids[input]);
    ids.push_back(all.add(node.op, inputs, node.dtype, node.shape));
  }
  Names names;
  const auto is_state = [&](const std::string& own) {
    return std::ranges::count(entry.model.state_updates, own, &NamedNode::name) > 0;
  };
  for (const auto& [own, id] : entry.weights.outputs) {
    const auto same = std::ranges::find(all.outputs, ids[id], &NamedNode::node);
    const bool is_taken = std::ranges::count(all.outputs, own, &NamedNode::name) > 0;
    names[own] = is_state(own) ? own : (same != all.outputs.end() ? same->name : (is_taken ? own + "#" + name : own));
    if (is_state(own) ? !is_taken : same == all.outputs.end()) all.outputs.push_back({names[own], ids[id]});
  }
  return Rewriter::run(entry.model, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
    const Node& node = entry.model[id];
    if (!node.is<op::Weight>()) return std::nullopt;
    return add_node(rewriter.target(), op::Weight{names.at(node.as<op::Weight>()->name)}, {}, node.dtype, node.shape);
  });
}

}  // namespace

PreparedEntries prepare_entries(std::vector<NamedGraph> entries, std::optional<Narrowing> narrowing,
                                const std::optional<Quantizing>& quantizing) {
  if (entries.size() == 1) {
    Prepared only = prepare(std::move(entries[0].graph), narrowing, quantizing);
    return {{{entries[0].name, std::move(only.model)}}, std::move(only.weights), std::move(only.kept_float)};
  }
  Store store(entries);
  std::vector<Names> names;
  for (const NamedGraph& entry : entries) names.push_back(store.add(entry));
  for (size_t i = 0; i < entries.size(); ++i)
    entries[i].graph = recognize_packing(recognize_attention(store.adopted(entries[i].graph, names[i])));
  if (narrowing) narrowing = agreed_on_states(entries, *narrowing);
  const std::set<std::string> shared = read_by_several(entries);
  PreparedEntries all;
  all.weights.stored = store.stored;
  for (NamedGraph& entry : entries) {
    const Prepared own = prepare(std::move(entry.graph), narrowing, quantizing, shared);
    all.models.push_back({entry.name, with_shared_weights(own, entry.name, all.weights)});
    all.kept_float.insert(all.kept_float.end(), own.kept_float.begin(), own.kept_float.end());
  }
  return all;
}

}  // namespace ingot
