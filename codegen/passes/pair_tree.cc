#include "codegen/passes/pair_tree.h"

#include <algorithm>

namespace ingot {

namespace {

using Positions = std::vector<int64_t>;

// The work that only the root needs, and does not repeat.
std::set<NodeId> private_work(const Graph& graph, const std::vector<std::vector<NodeId>>& users, NodeId root) {
  constexpr size_t kMostNodes = 48;
  std::set<NodeId> inner;
  std::set<NodeId> pending = {root};
  while (!pending.empty() && inner.size() < kMostNodes) {
    const NodeId id = pending.extract(std::prev(pending.end())).value();
    const bool is_private = id == root || std::ranges::all_of(users[id], [&](NodeId by) { return inner.contains(by); });
    if (!is_private || !graph[id].is<op::Elementwise, op::Cast, op::Concat, op::View>() || product_under(graph, id))
      continue;
    const auto count = [&](NodeId of) { return example_value(element_count(graph[of].shape), graph.sizes); };
    if (graph[id].is<op::View>() && count(id) > count(graph[id].inputs[0])) continue;
    inner.insert(id);
    pending.insert(graph[id].inputs.begin(), graph[id].inputs.end());
  }
  return inner;
}

class Tracer {
 public:
  Tracer(const Graph& graph, const std::set<NodeId>& inner, const Shape& shape, Pairing pairing)
      : graph_(graph),
        inner_(inner),
        pairing_(pairing),
        at_(axis_variables(shape)),
        name_(axis_name(shape.size() - 1)) {}

  std::optional<PairTree> run(NodeId root) {
    Positions all(pairing_.depth);
    for (int64_t j = 0; j < pairing_.depth; ++j) all[j] = j;
    Index index = at_;
    index.back() = pairing_.source(at_.back());
    PairTree tree = trace(root, index, all, 1);
    return reads_partner_ && visits_ <= kMostVisits ? std::optional(tree) : std::nullopt;
  }

 private:
  static constexpr int kMostVisits = 128;

  Expr at_position(Expr e, int64_t j) const { return substitute(e, {{name_, j}}); }

  PairTree trace(NodeId id, const Index& index, const Positions& active, Expr needed) {
    const Node& node = graph_[id];
    const auto* seen = node.as<op::View>();
    if (seen != nullptr && seen->valid == 1) {
      Index composed;
      for (const Expr& position : seen->index) composed.push_back(substitute(position, at_index(index)));
      return trace(node.inputs[0], composed, active, needed);
    }
    if (seen != nullptr || !inner_.contains(id) || ++visits_ > kMostVisits) return leaf(id, index, active, needed);
    if (node.is<op::Concat>()) return choice(id, 0, index, active, needed).value_or(leaf_as_table(id, index, needed));
    PairTree tree{PairTree::kOperation, id};
    for (const NodeId input : node.inputs) tree.operands.push_back(trace(input, index, active, needed));
    return tree;
  }

  // Chooses among the parts from `part` on, if the position along the last axis alone decides that.
  std::optional<PairTree> choice(NodeId id, size_t part, Index index, const Positions& active, Expr needed) {
    const Node& node = graph_[id];
    if (part + 1 == node.inputs.size()) return trace(node.inputs[part], index, active, needed);
    const size_t axis = node.as<op::Concat>()->axis;
    const Expr size = graph_[node.inputs[part]].shape[axis];
    Positions inside;
    Positions beyond;
    for (const int64_t j : active) {
      const std::optional<int64_t> past = (at_position(index[axis], j) - size).constant();
      if (!past) return std::nullopt;
      (*past < 0 ? inside : beyond).push_back(j);
    }
    if (inside.empty() || beyond.empty()) return std::nullopt;
    const Expr j = at_.back();
    for (const Expr& test : {equal(mod(j, 2), 0), equal(mod(j, 2), 1), less(j, beyond[0]), at_least(j, inside[0])}) {
      const auto passes = [&](int64_t position) { return at_position(test, position) == 1; };
      if (!std::ranges::all_of(inside, passes) || std::ranges::any_of(beyond, passes)) continue;
      const PairTree first = trace(node.inputs[part], index, inside, both(needed, test));
      index[axis] = index[axis] - size;
      const std::optional<PairTree> rest = choice(id, part + 1, index, beyond, both(needed, negation(test)));
      return rest ? std::optional(PairTree{PairTree::kChoice, id, {first, *rest}, 0, test}) : std::nullopt;
    }
    return std::nullopt;
  }

  PairTree leaf_as_table(NodeId id, const Index& index, Expr needed) const {
    return {PairTree::kTable, id, {}, flatten(index, graph_[id].shape), needed};
  }

  PairTree leaf(NodeId id, const Index& index, const Positions& active, Expr needed) {
    const Expr offset = flatten(index, graph_[id].shape);
    for (const PairTree::Kind kind : {PairTree::kOwn, PairTree::kPartner}) {
      const auto start = [&](int64_t j) {
        return at_position(offset, j) - pairing_.source(kind == PairTree::kOwn ? j : j ^ 1);
      };
      const Expr first = start(active[0]);
      const bool fits = provably_divisible(first, pairing_.depth) &&
                        provably_divisible(element_count(graph_[id].shape), pairing_.depth);
      if (!fits || !std::ranges::all_of(active, [&](int64_t j) { return start(j) == first; })) continue;
      reads_partner_ |= kind == PairTree::kPartner;
      return {kind, id, {}, first, needed};
    }
    // Both elements of a pair may read one entry of a table, which they can then share.
    const Expr pair = floor_div(at_.back(), 2);
    const Expr by_pair = at_position(offset, active[0]) - active[0] / 2 + pair;
    if (!std::ranges::all_of(active, [&](int64_t j) { return at_position(by_pair, j) == at_position(offset, j); }))
      return leaf_as_table(id, index, needed);
    return {PairTree::kTable, id, {}, by_pair, both(at_least(pair, active[0] / 2), at_least(active.back() / 2, pair))};
  }

  const Graph& graph_;
  const std::set<NodeId>& inner_;
  Pairing pairing_;
  Index at_;
  std::string name_;
  int visits_ = 0;
  bool reads_partner_ = false;
};

}  // namespace

Expr Pairing::source(Expr position) const {
  if (half == 0) return position;
  return select(less(position, 2 * half), floor_div(position, 2) + mod(position, 2) * half, position);
}

void PairTree::for_each_leaf(const std::function<void(const PairTree&)>& visit) const {
  if (operands.empty()) visit(*this);
  for (const PairTree& operand : operands) operand.for_each_leaf(visit);
}

std::optional<NodeId> product_under(const Graph& graph, NodeId id) {
  const NodeId product = graph[id].applies(ScalarOp::add) ? graph[id].inputs[0] : id;
  return graph[product].is<op::Matmul>() && graph[product].shape.size() == 2 ? std::optional(product) : std::nullopt;
}

std::optional<std::pair<Pairing, PairTree>> find_pairs(const Graph& graph,
                                                       const std::vector<std::vector<NodeId>>& users, NodeId root) {
  constexpr int64_t kDeepest = 512;
  const Shape& shape = graph[root].shape;
  const int64_t depth = shape.empty() ? 0 : shape.back().constant().value_or(0);
  if (depth == 0 || depth % 8 != 0 || depth > kDeepest) return std::nullopt;
  const std::set<NodeId> inner = private_work(graph, users, root);
  std::set<int64_t> halves;
  for (const NodeId id : inner) {
    const auto* parts = graph[id].as<op::Concat>();
    if (parts == nullptr || parts->axis + 1 != graph[id].shape.size()) continue;
    const int64_t first = graph[graph[id].inputs[0]].shape.back().constant().value_or(depth);
    if (2 * first <= depth) halves.insert(first == 1 ? 0 : first);
  }
  for (const int64_t half : halves) {
    if (const std::optional<PairTree> tree = Tracer(graph, inner, shape, {depth, half}).run(root))
      return std::pair(Pairing{depth, half}, *tree);
  }
  return std::nullopt;
}

Value build_tree(const Graph& source, Graph& target, const PairTree& tree, const Shape& shape, const Index& at,
                 const std::function<Value(const PairTree&)>& leaf) {
  if (tree.operands.empty()) return leaf(tree);
  Values operands;
  for (const PairTree& operand : tree.operands)
    operands.push_back(build_tree(source, target, operand, shape, at, leaf));
  const Node& node = source[tree.node];
  target.current_origin = node.origin;
  if (tree.kind == PairTree::kOperation) return rebuild(target, node, operands);
  const Value first = formula(target, DType::kBool, shape, substitute(tree.condition, at_index(at)));
  return apply(ScalarOp::where, {first, operands[0], operands[1]}, node.dtype);
}

}  // namespace ingot
