#include <algorithm>
#include <set>
#include <span>

#include "codegen/graph/evaluate.h"
#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

int64_t fixed_count(const Node& node) { return element_count(node.shape).constant().value_or(0); }

class Hoister {
 public:
  explicit Hoister(const Graph& graph) : graph_(graph), fixed_(find_fixed_nodes(graph)) {
    weights_.stored = graph.stored;
  }

  Prepared run() {
    for (const auto& [name, update] : graph_.state_updates) {
      const Tensor& initial = graph_.stored.at(name).tensor;
      names_.insert(name);
      if (is_all_zero(initial)) continue;
      const Value stored = add_node(weights_, op::Weight{name}, {}, initial.dtype, to_shape(initial.shape));
      weights_.outputs.push_back({name, cast(stored, graph_[update].dtype, is_half(graph_[update].dtype)).id});
    }
    const std::vector<NodeId> roots = graph_.roots();
    Graph model = Rewriter::run(graph_, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
      const Node& node = graph_[id];
      // A fixed node is hoisted when something that runs reads it. Until then a placeholder stands in.
      if (fixed_[id])
        return std::ranges::count(roots, id) > 0 ? hoist(rewriter.target(), id, false)
                                                 : constant(rewriter.target(), node.dtype, node.shape, 0.0);
      Values inputs;

      for (const NodeId input : node.inputs) {
        if (!fixed_[input]) {
          inputs.push_back(rewriter.copy_of(input));
        } else if (is_depthwise(graph_, node) && inputs.size() == 1) {
          inputs.push_back(hoist_depthwise_filters(rewriter.target(), input));
        } else if (node.is<op::Elementwise>()) {
          inputs.push_back(hoist_narrow(rewriter.target(), input));
        } else {
          inputs.push_back(hoist(rewriter.target(), input,
                                 is_product(node) || node.is<op::Packed>() ||
                                     (node.is<op::Conv, op::Recurrence>() && inputs.size() == 1)));
        }
      }
      return rebuild(rewriter.target(), node, inputs);
    });
    model.stored.clear();
    return {std::move(model), std::move(weights_)};
  }

 private:
  Value copy_to_weights(NodeId id) {
    if (const auto found = copies_.find(id); found != copies_.end()) return found->second;
    Values inputs;
    for (const NodeId input : graph_[id].inputs) inputs.push_back(copy_to_weights(input));
    return copies_[id] = add_node(weights_, graph_[id].op, inputs, graph_[id].dtype, graph_[id].shape);
  }

  std::string first_source(NodeId id) const {
    if (const auto* weight = graph_[id].as<op::Weight>()) return weight->name;
    for (const NodeId input : graph_[id].inputs) {
      if (std::string name = first_source(input); !name.empty()) return name;
    }
    return "";
  }

  std::string unique_name(NodeId id) {
    const std::string source = first_source(id);
    std::string name = source.empty() ? "constant" : source;
    for (int version = 2; !names_.insert(name).second; ++version)
      name = fmt::format("{}#{}", source.empty() ? "constant" : source, version);
    return name;
  }

  // Zeros between the elements do not count: they are there to suit a kernel.
  bool is_repetition(const Node& seen) const {
    constexpr int64_t kMostZeros = 64;
    return fixed_count(seen) >=
           (seen.as<op::View>()->valid == 1 ? 2 : kMostZeros) * fixed_count(graph_[seen.inputs[0]]);
  }

  // A contraction wants its weights dense in the order that it reads them; any other view is free to keep.
  Value hoist(Graph& model, NodeId id, bool wants_dense) {
    const Node& node = graph_[id];
    if (node.is<op::Constant, op::Formula>()) return add_node(model, node.op, {}, node.dtype, node.shape);
    if (node.is<op::View>() && (!wants_dense || is_repetition(node))) {
      return rebuild(model, node, {hoist(model, node.inputs[0], false)});
    }
    if (!node.is<op::Packed>()) return stored(model, id, copy_to_weights(id));
    // A kernel reads the factors of one group for many rows at once.
    const size_t last = node.shape.size() - 1;
    Values parts = {stored(model, node.inputs[0], copy_to_weights(node.inputs[0]))};
    for (const NodeId factors : std::span(node.inputs).subspan(1))
      parts.push_back(
          transpose(stored(model, factors, transpose(copy_to_weights(factors), last - 1, last)), last - 1, last));
    return rebuild(model, node, parts);
  }

  // Elementwise work widens a 16-bit weight more cheaply than it would load and hold twice the bytes.
  Value hoist_narrow(Graph& model, NodeId id) {
    const Node& node = graph_[id];
    const bool widens = node.is<op::Cast>() && node.dtype == DType::kF32 && is_half(graph_[node.inputs[0]].dtype);
    if (!widens && !node.is<op::View>()) return hoist(model, id, false);
    return rebuild(model, node, {hoist_narrow(model, node.inputs[0])});
  }

  // Its kernel reads one tap of neighbouring filters at a time.
  Value hoist_depthwise_filters(Graph& model, NodeId id) {
    const size_t last = graph_[id].shape.size() - 1;
    return move_axis(stored(model, id, move_axis(copy_to_weights(id), 0, last)), last, 0);
  }

  Value stored(Graph& model, NodeId named_after, Value transform) {
    const auto [entry, is_new] = hoisted_.try_emplace(transform.id);
    if (is_new) {
      entry->second = unique_name(named_after);
      weights_.outputs.push_back({entry->second, transform.id});
    }
    return add_node(model, op::Weight{entry->second}, {}, transform.dtype(), transform.shape());
  }

  const Graph& graph_;
  std::vector<bool> fixed_;
  Graph weights_;
  std::map<NodeId, Value> copies_;
  std::map<NodeId, std::string> hoisted_;
  std::set<std::string> names_;
};

// Packed weights, and all that goes into packing them, however large it is on the way.
std::vector<bool> find_packing(const Graph& graph) {
  const std::vector<bool> known = find_known_nodes(graph);
  std::vector<bool> packs(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!packs[id] && !(known[id] && graph[id].is<op::Packed, op::Coding>())) continue;
    packs[id] = true;
    for (const NodeId input : graph[id].inputs) packs[input] = true;
  }
  return packs;
}

bool widens_bytes(const Graph& graph, const Node& node) {
  if (!node.is<op::Cast>() || byte_size(node.dtype) == 1) return false;
  const DType from = graph[node.inputs[0]].dtype;
  return byte_size(from) == 1 && from != DType::kBool;
}

}  // namespace

std::vector<bool> find_known_nodes(const Graph& graph) {
  std::vector<bool> known(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id)
    known[id] =
        can_evaluate(graph[id]) && std::ranges::all_of(graph[id].inputs, [&](NodeId input) { return known[input]; });
  return known;
}

std::vector<bool> find_fixed_nodes(const Graph& graph) {
  constexpr int64_t kFreeElements = 1 << 18;
  std::vector<bool> fixed = find_packing(graph);
  std::vector<int64_t> stored_elements(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const auto is_plain = [&](NodeId input) { return fixed[input] && !graph[input].is<op::Packed>(); };
    if (!can_evaluate(node) || !std::ranges::all_of(node.inputs, is_plain)) continue;
    int64_t& stored = stored_elements[id];
    stored = node.is<op::Weight>() ? fixed_count(node) : 0;
    for (const NodeId input : node.inputs)
      stored = node.is<op::Concat>() ? stored + stored_elements[input] : std::max(stored, stored_elements[input]);
    if (fixed[id] || (widens_bytes(graph, node) && stored >= kWorthKeepingSmall)) continue;
    fixed[id] =
        node.is<op::View, op::Constant, op::Formula>() || fixed_count(node) <= std::max(2 * stored, kFreeElements);
  }
  return fixed;
}

Prepared hoist_weights(const Graph& graph) { return Hoister(graph).run(); }

}  // namespace ingot
