#include <algorithm>
#include <set>

#include "codegen/graph/packed.h"
#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"

namespace ingot {
namespace {

// One product with a fixed weight, and the addition of its bias if that is its only use.
struct Sibling {
  NodeId product;
  NodeId result;
  NodeId bias = -1;
};

class Merger {
 public:
  explicit Merger(const Graph& graph) : graph_(graph), fixed_(find_fixed_nodes(graph)), users_(graph.users()) {
    for (NodeId input = 0; input < graph.size(); ++input) {
      std::vector<Sibling> siblings;
      for (const NodeId user : users_[input]) {
        const Node& node = graph[user];
        const bool is_linear = is_product(node) && node.shape.size() == 2 && node.inputs[0] == input &&
                               node.region == graph[users_[input][0]].region && fixed_[node.inputs[1]];
        // Other widths would leave the slices unaligned.
        if (!is_linear || !provably_divisible(node.shape[1], 8)) continue;
        const Sibling sibling = describe_sibling(user);
        if (has_gated_halves(sibling.result)) {
          halved_.emplace(sibling.result, sibling);
        } else if (node.is<op::Matmul>()) {
          siblings.push_back(sibling);
        }
      }
      std::erase_if(siblings, [&, first = siblings.empty() ? 0 : siblings[0].product](const Sibling& sibling) {
        return graph[sibling.product].dtype != graph[first].dtype ||
               !are_packed_alike(graph, graph[sibling.product].inputs[1], graph[first].inputs[1]);
      });
      const bool gated = is_gated_pair(siblings);
      if (gated) {
        // The epilogue adds each bias once it has told the two apart.
        for (Sibling& sibling : siblings) sibling = {sibling.product, sibling.product};
      } else {
        std::erase_if(siblings, [&](const Sibling& sibling) { return has_own_activation(sibling); });
      }
      if (siblings.size() < 2) continue;
      for (size_t i = 0; i < siblings.size(); ++i) places_[siblings[i].result] = {families_.size(), i};
      families_.push_back({siblings, gated});
    }
  }

  std::optional<Value> operator()(Rewriter& rewriter, NodeId id) {
    if (halved_.contains(id)) return with_alternating_halves(rewriter, halved_.at(id));
    const auto place = places_.find(id);
    if (place == places_.end()) return std::nullopt;
    const auto [family_position, member] = place->second;
    Family& family = families_[family_position];
    if (!family.merged) family.merged = merge(rewriter, family);
    const Expr width = graph_[id].shape[1];
    if (family.interleaved) return slice(*family.merged, 1, static_cast<int64_t>(member), width, 2);
    Expr start = 0;
    for (size_t i = 0; i < member; ++i) start = start + graph_[family.siblings[i].result].shape[1];
    return slice(*family.merged, 1, start, width);
  }

 private:
  struct Family {
    std::vector<Sibling> siblings;
    bool interleaved;
    std::optional<Value> merged = {};
  };

  Sibling describe_sibling(NodeId product) const {
    if (users_[product].size() != 1 || std::ranges::count(graph_.roots(), product) > 0) return {product, product};
    const NodeId user = users_[product][0];
    const Node& sum = graph_[user];
    if (sum.region != graph_[product].region || !sum.applies(ScalarOp::add) || sum.inputs[0] != product)
      return {product, product};
    const Node& addend = graph_[sum.inputs[1]];
    const bool is_vector =
        addend.is<op::View>() && graph_[addend.inputs[0]].shape == Shape{sum.shape[1]} && fixed_[addend.inputs[0]] &&
        addend.as<op::View>()->index == Index{axis_variables(sum.shape)[1]} && addend.as<op::View>()->valid == 1;
    return is_vector ? Sibling{product, user, addend.inputs[0]} : Sibling{product, product};
  }

  // What is computed from a node element by element, keeping the order of the elements.
  std::set<NodeId> elementwise_descendants(NodeId start) const {
    std::set<NodeId> found = {start};
    for (std::vector<NodeId> pending = {start}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      for (const NodeId user : users_[id]) {
        const Node& node = graph_[user];
        const auto* seen = node.as<op::View>();
        const bool in_order = seen != nullptr ? provably_equal(flatten(seen->index, graph_[id].shape),
                                                               flatten(axis_variables(node.shape), node.shape))
                                              : node.is<op::Elementwise, op::Cast>();
        if (in_order && found.insert(user).second) pending.push_back(user);
      }
    }
    return found;
  }

  // Merging would push the activation out of the epilogue, into a kernel of its own.
  bool has_own_activation(const Sibling& sibling) const {
    return std::ranges::any_of(elementwise_descendants(sibling.result), [&](NodeId id) {
      const auto* each = graph_[id].as<op::Elementwise>();
      return each != nullptr && (each->op == ScalarOp::maximum || info(each->op).behaviour == ScalarOpInfo::kCostly);
    });
  }

  // Two results that meet elementwise get alternating columns, so that one epilogue holds both.
  bool is_gated_pair(const std::vector<Sibling>& siblings) const {
    if (siblings.size() != 2 || graph_[siblings[0].result].shape != graph_[siblings[1].result].shape) return false;
    return meet(siblings[0].result, siblings[1].result);
  }

  bool meet(NodeId a, NodeId b) const {
    const std::set<NodeId> first = elementwise_descendants(a);
    return std::ranges::any_of(elementwise_descendants(b), [&](NodeId id) { return first.contains(id); });
  }

  // Whether one product holds such a pair, which the model takes apart with chunk().
  bool has_gated_halves(NodeId result) const {
    const Shape& shape = graph_[result].shape;
    const std::vector<NodeId>& halves = users_[result];
    if (halves.size() != 2 || !provably_divisible(shape[1], 16) || std::ranges::count(graph_.roots(), result) > 0)
      return false;
    const Expr half = floor_div(shape[1], 2);
    const auto starts_at = [&](NodeId id, Expr column) {
      const auto* seen = graph_[id].as<op::View>();
      if (seen == nullptr || seen->valid != 1 || element_count(graph_[id].shape) != shape[0] * half) return false;
      const Expr at = flatten(axis_variables(graph_[id].shape), graph_[id].shape);
      return provably_equal(flatten(seen->index, shape), floor_div(at, half) * shape[1] + mod(at, half) + column);
    };
    const auto are_in_order = [&](NodeId left, NodeId right) { return starts_at(left, 0) && starts_at(right, half); };
    return (are_in_order(halves[0], halves[1]) || are_in_order(halves[1], halves[0])) && meet(halves[0], halves[1]);
  }

  Value with_alternating_halves(Rewriter& rewriter, const Sibling& whole) const {
    const Node& node = graph_[whole.product];
    Values operands = rewriter.inputs_of(whole.product);
    const Expr half = floor_div(node.shape[1], 2);
    Index at = axis_variables(operands[1].shape());
    Expr& row = at.end()[-2];
    row = mod(row, 2) * half + floor_div(row, 2);
    operands[1] = view(operands[1], operands[1].shape(), at);
    const Value product = add_node(rewriter.target(), node.op, operands, node.dtype, node.shape);
    Values halves;
    for (const int side : {0, 1}) {
      const Value own = slice(product, 1, side, half, 2);
      halves.push_back(whole.bias < 0
                           ? own
                           : apply(ScalarOp::add, {own, slice(rewriter.copy_of(whole.bias), 0, half * side, half)},
                                   graph_[whole.result].dtype));
    }
    return concat(halves, 1);
  }

  // A later sibling's weights have not been copied yet.
  Value copy_fixed(Graph& target, NodeId id) const {
    Values inputs;
    for (const NodeId input : graph_[id].inputs) inputs.push_back(copy_fixed(target, input));
    return rebuild(target, graph_[id], inputs);
  }

  static Value join(Values parts, bool interleaved) {
    if (!interleaved) return concat(parts, 0);
    Shape shape = parts[0].shape();
    shape[0] = shape[0] * 2;
    return reshape(concat({unsqueeze(parts[0], 1), unsqueeze(parts[1], 1)}, 1), shape);
  }

  Value merge(Rewriter& rewriter, const Family& family) const {
    Graph& target = rewriter.target();
    Values weights;
    Values biases;
    for (const Sibling& sibling : family.siblings) {
      const Node& product = graph_[sibling.product];
      weights.push_back(copy_fixed(target, product.inputs[1]));
      biases.push_back(sibling.bias >= 0 ? copy_fixed(target, sibling.bias)
                                         : constant(target, product.dtype, {product.shape[1]}, 0.0));
    }
    const Value x = rewriter.copy_of(graph_[family.siblings[0].product].inputs[0]);
    const Value joined = join(weights, family.interleaved);
    const DType dtype = graph_[family.siblings[0].product].dtype;
    const Value product = add_node(target, op::Matmul{}, {x, joined}, dtype, {x.size(0), joined.size(0)});
    const bool has_bias =
        std::ranges::any_of(family.siblings, [](const Sibling& sibling) { return sibling.bias >= 0; });
    return has_bias ? apply(ScalarOp::add, {product, join(biases, family.interleaved)}, dtype) : product;
  }

  const Graph& graph_;
  std::vector<bool> fixed_;
  std::vector<std::vector<NodeId>> users_;
  std::vector<Family> families_;
  std::map<NodeId, Sibling> halved_;
  std::map<NodeId, std::pair<size_t, size_t>> places_;
};

}  // namespace

Graph merge_sibling_matmuls(const Graph& graph) { return Rewriter::run(graph, Merger(graph)); }

}  // namespace ingot
