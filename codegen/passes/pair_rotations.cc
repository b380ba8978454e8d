// A rotary embedding mixes pairs of elements. Once partners are neighbours, a thread has both in one wide load, or in
// the epilogue of their product. Attention does not mind the order of a head, as long as queries and keys share it,
// so a cache of keys may have the new order too.
#include <algorithm>
#include <array>
#include <map>

#include "codegen/passes/pair_tree.h"
#include "codegen/passes/passes.h"

namespace ingot {

namespace {

using Users = std::vector<std::vector<NodeId>>;

// The heads that a rotation takes from some columns of a product's rows.
struct Heads {
  NodeId result;
  Expr start;
  size_t axis;
  Axes row_axes;
};

struct Rotation {
  NodeId operand;
  NodeId root;  // The operand, or what that views.
  Pairing pairing;
  PairTree tree;
  std::optional<Heads> heads = {};
};

std::optional<Heads> heads_at(const Graph& graph, const Shape& shape, const PairTree& leaf) {
  const Shape& matrix = graph[leaf.node].shape;
  const Index at = axis_variables(shape);
  for (size_t axis = shape.size() - 1; axis-- > 0;) {
    Heads heads{leaf.node, 0, axis, {}};
    for (size_t other = 0; other + 1 < shape.size(); ++other) {
      if (other != axis) heads.row_axes.push_back(other);
    }
    const Shape rows = at_axes(shape, heads.row_axes);
    heads.start = leaf.offset - flatten(at_axes(at, heads.row_axes), rows) * matrix[1] - at[axis] * shape.back();
    if (heads.start.constant() && element_count(rows) == matrix[0] && provably_divisible(matrix[1], shape.back()))
      return heads;
  }
  return std::nullopt;
}

// Where the tree reads one product in pairs, and otherwise only what all heads share.
std::optional<Heads> find_heads(const Graph& graph, const Shape& shape, const PairTree& tree) {
  const PairTree* paired = nullptr;
  tree.for_each_leaf([&](const PairTree& leaf) {
    if (leaf.kind == PairTree::kPartner && product_under(graph, leaf.node)) paired = &leaf;
  });
  std::optional<Heads> heads = paired != nullptr ? heads_at(graph, shape, *paired) : std::nullopt;
  tree.for_each_leaf([&](const PairTree& leaf) {
    if (!heads) return;
    const bool fits = leaf.node == paired->node ? leaf.kind != PairTree::kTable && leaf.offset == paired->offset
                                                : !mentions(leaf.offset, axis_name(heads->axis));
    if (!fits) heads.reset();
  });
  return heads;
}

std::optional<Rotation> find_rotation(const Graph& graph, const Users& users, NodeId operand) {
  const auto* seen = graph[operand].as<op::View>();
  const Expr depth = axis_variables(graph[operand].shape).back();
  const auto has_depth = [](Expr position) { return mentions(position, axis_name(3)); };
  const bool only_moves_heads = seen != nullptr && seen->valid == 1 && !seen->index.empty() &&
                                seen->index.back() == depth && std::ranges::count_if(seen->index, has_depth) == 1 &&
                                graph[graph[operand].inputs[0]].shape.back() == graph[operand].shape.back();
  const NodeId root = only_moves_heads ? graph[operand].inputs[0] : operand;
  const auto pairs =
      users[operand].size() == 1 && users[root].size() == 1 ? find_pairs(graph, users, root) : std::nullopt;
  if (!pairs) return std::nullopt;
  return Rotation{operand, root, pairs->first, pairs->second, find_heads(graph, graph[root].shape, pairs->second)};
}

// The value with its elements in a new order, as a tensor of its own and not a view.
Value reordered(Value x, const Shape& shape, Expr offset, Expr needed) {
  const Index at = axis_variables(shape);
  const auto of_parity = [&](int parity) {
    const Substitution own = {{axis_name(shape.size() - 1), floor_div(at.back(), 2) * 2 + parity}};
    return view(x, shape, unflatten(substitute(offset, own), x.shape()), substitute(needed, own));
  };
  const Value is_even = formula(*x.graph, DType::kBool, shape, equal(mod(at.back(), 2), 0));
  return add_node(*x.graph, op::Elementwise{ScalarOp::where}, {is_even, of_parity(0), of_parity(1)}, x.dtype(), shape);
}

class RotationWriter {
 public:
  RotationWriter(const Graph& graph, Rewriter& rewriter) : graph_(graph), rewriter_(rewriter) {}

  Value in_place(const Rotation& rotation) const {
    const Shape& shape = graph_[rotation.root].shape;
    const Index at = axis_variables(shape);
    return as_operand(rotation, build_tree(graph_, rewriter_.target(), rotation.tree, shape, at,
                                           [&](const PairTree& leaf) { return read(rotation, leaf, shape, at); }));
  }

  // The product's result, with the columns of these rotations in their new order and rotated.
  Value rotated_product(const std::vector<Rotation>& rotations) const {
    const NodeId id = rotations[0].heads.value().result;
    const Shape& shape = graph_[id].shape;
    const Index place = axis_variables(shape);
    const Expr depth = rotations[0].pairing.depth;
    const Expr within = mod(place[1], depth);
    Expr column = place[1];
    for (const Rotation& one : rotations)
      column = column + covers(one, place[1]) * (one.pairing.source(within) - within);
    const Value plain = column == place[1] ? rewriter_.copy_of(id) : with_columns(id, column);
    std::vector<std::pair<Value, Expr>> forms;
    for (const Rotation& one : rotations) {
      const Shape& own = graph_[one.root].shape;
      const Axes& row_axes = one.heads.value().row_axes;
      const Index rows = unflatten(place[0], at_axes(own, row_axes));
      Index at(own.size());
      for (size_t i = 0; i < rows.size(); ++i) at[row_axes[i]] = rows[i];
      at.back() = within;
      const Value form = build_tree(graph_, rewriter_.target(), one.tree, shape, at, [&](const PairTree& leaf) {
        if (leaf.node != id) return read(one, leaf, shape, at);
        return leaf.kind == PairTree::kOwn ? plain : view(plain, shape, {place[0], neighbour_of(place[1])});
      });
      // Queries and keys that turn alike give the very same node.
      if (forms.empty() || forms.back().first != form) forms.emplace_back(form, 0);
      forms.back().second = either(forms.back().second, covers(one, place[1]));
    }
    Value result = plain;
    for (const auto& [form, columns] : forms)
      result = where(formula(*plain.graph, DType::kBool, shape, columns), form, result);
    return result;
  }

  Value heads_of(const Rotation& rotation, Value rotated) const {
    const Heads& heads = rotation.heads.value();
    const Shape& shape = graph_[rotation.root].shape;
    const Index at = axis_variables(shape);
    const Expr row = flatten(at_axes(at, heads.row_axes), at_axes(shape, heads.row_axes));
    return as_operand(rotation, view(rotated, shape, {row, heads.start + at[heads.axis] * shape.back() + at.back()}));
  }

  Expr covers(const Rotation& rotation, Expr column) const {
    const Heads& heads = rotation.heads.value();
    const Expr head = floor_div(column, rotation.pairing.depth) - floor_div(heads.start, rotation.pairing.depth);
    return both(at_least(head, 0), less(head, graph_[rotation.root].shape[heads.axis]));
  }

 private:
  Value as_operand(const Rotation& rotation, Value root) const {
    return rotation.root == rotation.operand ? root : rebuild(*root.graph, graph_[rotation.operand], {root});
  }

  Value read(const Rotation& rotation, const PairTree& leaf, const Shape& shape, const Index& at) const {
    const Value x = rewriter_.copy_of(leaf.node);
    const Shape& own = graph_[rotation.root].shape;
    const Expr j = axis_variables(own).back();
    const bool is_run = leaf.kind != PairTree::kTable;
    const Expr offset =
        leaf.offset + (is_run ? rotation.pairing.source(leaf.kind == PairTree::kOwn ? j : neighbour_of(j)) : 0);
    const Expr needed = is_run || !mentions(offset, axis_name(own.size() - 1)) ? 1 : leaf.condition;
    Shape distinct = own;
    for (size_t axis = 0; axis < own.size(); ++axis) {
      if (!mentions(offset, axis_name(axis))) distinct[axis] = 1;
    }
    const bool reads_well = distinct.back() == 1 || (is_run && rotation.pairing.half == 0);
    if (!reads_well && distinct != own) return view(reordered(x, distinct, offset, needed), shape, at);
    return view(view(x, own, unflatten(offset, x.shape()), needed), shape, at);
  }

  Value with_columns(NodeId id, Expr column) const {
    const NodeId product = product_under(graph_, id).value();
    const Values operands = rewriter_.inputs_of(product);
    const Index at = axis_variables(operands[1].shape());
    const Value weights = view(operands[1], operands[1].shape(), {substitute(column, {{axis_name(1), at[0]}}), at[1]});
    Graph& target = rewriter_.target();
    target.current_origin = graph_[product].origin;
    const Value moved = rebuild(target, graph_[product], {operands[0], weights});
    if (product == id) return moved;
    const Value bias = rewriter_.inputs_of(id)[1];
    const Shape distinct = {varies_along(bias, 0) ? bias.size(0) : 1, bias.size(1)};
    const Expr offset = axis_variables(distinct)[0] * bias.size(1) + column;
    return rebuild(target, graph_[id], {moved, reordered(bias, distinct, offset, 1)});
  }

  const Graph& graph_;
  Rewriter& rewriter_;
};

class RotationPairer {
 public:
  RotationPairer(const Graph& graph, const std::set<std::string>& shared)
      : graph_(graph), shared_(shared), users_(graph.users()), fixed_(find_fixed_nodes(graph)), roots_(graph.roots()) {}

  // A write to a cache comes before its attention, and is rewritten as that will be.
  std::optional<Value> operator()(Rewriter& rewriter, NodeId id) const {
    const Node& node = graph_[id];
    const bool is_write = is_write_with_one_reader(id);
    const NodeId attention = is_write ? users_[id][0] : id;
    if (!graph_[attention].is<op::Attention, op::PagedAttention>()) return std::nullopt;
    const Operands operands = operands_of(attention);
    const std::vector<NodeId>& given = graph_[attention].inputs;
    Values inputs = rewriter.inputs_of(id);
    for (const auto& [position, value] : rewritten(rewriter, attention, operands, id)) {
      const bool is_cached = operands.at(position) != given[position];
      if (is_write ? is_cached && given[position] == id : !is_cached) inputs[is_write ? 1 : position] = value;
    }
    rewriter.target().current_origin = node.origin;
    return rebuild(rewriter.target(), node, inputs);
  }

 private:
  // The queries, keys and values, or what is written to their caches.
  using Operands = std::array<NodeId, 3>;

  bool is_write_with_one_reader(NodeId id) const { return graph_[id].is<op::Scatter>() && users_[id].size() == 1; }

  Operands operands_of(NodeId attention) const {
    const std::vector<NodeId>& inputs = graph_[attention].inputs;
    const Operands plain = {inputs[0], inputs[1], inputs[2]};
    if (inputs[1] == inputs[2] || !is_write_with_one_reader(inputs[1]) || !is_write_with_one_reader(inputs[2]) ||
        !keeps_any_order(inputs[1]))
      return plain;
    const Operands written = {inputs[0], graph_[inputs[1]].inputs[1], graph_[inputs[2]].inputs[1]};
    return std::ranges::max(written) < std::min(inputs[1], inputs[2]) ? written : plain;
  }

  // Whether it writes whole heads to a state that starts empty, and that nothing but its attention ever sees.
  bool keeps_any_order(NodeId write) const {
    const Node& node = graph_[write];
    const op::Scatter& scatter = *node.as<op::Scatter>();
    const auto* state = graph_[node.inputs[0]].as<op::State>();
    const Shape& written = graph_[node.inputs[1]].shape;
    if (state == nullptr || shared_.contains(state->name) || users_[node.inputs[0]].size() != 1 ||
        scatter.combine != Combine::kReplace || written.size() != 4 || written[3] != node.shape.back())
      return false;
    const auto has_depth = [](Expr position) { return mentions(position, axis_name(3)); };
    const auto is_by_head = [&](NodeId positions) {
      const auto* seen = graph_[positions].as<op::View>();
      return seen != nullptr && seen->valid == 1 && std::ranges::none_of(seen->index, has_depth);
    };
    const auto is_own_update = [&](const NamedNode& update) {
      return update.name == state->name && update.node == write;
    };
    return scatter.index.back() == axis_variables(written)[3] && std::ranges::count_if(scatter.index, has_depth) == 1 &&
           std::all_of(node.inputs.begin() + 2, node.inputs.end(), is_by_head) &&
           std::ranges::any_of(graph_.state_updates, is_own_update) && std::ranges::count(roots_, write) == 1 &&
           std::ranges::count(roots_, node.inputs[0]) == 0 && is_all_zero(graph_.stored.at(state->name).tensor);
  }

  // By their positions among the operands.
  std::map<size_t, Value> rewritten(Rewriter& rewriter, NodeId attention, const Operands& operands, NodeId now) const {
    if (operands[1] == graph_[attention].inputs[1] && now != attention) return {};
    const std::array sides = {find_rotation(graph_, users_, operands[0]), find_rotation(graph_, users_, operands[1])};
    const auto fuses = [&](const std::optional<Rotation>& side) {
      return side && can_fuse(*side, attention, operands);
    };
    const bool may_reorder = fuses(sides[0]) && fuses(sides[1]) && sides[0]->pairing == sides[1]->pairing;
    const RotationWriter writer(graph_, rewriter);
    std::map<size_t, Value> changed;
    std::map<NodeId, std::vector<Rotation>> by_product;
    for (size_t i = 0; i < sides.size(); ++i) {
      if (may_reorder) by_product[sides[i]->heads.value().result].push_back(*sides[i]);
      if (!may_reorder && sides[i] && sides[i]->pairing.half == 0) changed.emplace(i, writer.in_place(*sides[i]));
    }
    for (const auto& [result, rotations] : by_product) {
      const Node& values = graph_[operands[2]];
      const bool has_values = values.is<op::View>() && values.inputs[0] == result;
      const auto spares_values = [&](const Rotation& one) {
        return !has_values || writer.covers(one, values.as<op::View>()->index[1]) == 0;
      };
      const bool overlap = rotations.size() == 2 && !lie_apart(rotations[0], rotations[1]);
      if (overlap || !std::ranges::all_of(rotations, spares_values)) return {};
      const Value rotated = writer.rotated_product(rotations);
      for (const Rotation& one : rotations)
        changed.emplace(one.operand == operands[0] ? 0 : 1, writer.heads_of(one, rotated));
      if (has_values) changed.emplace(2, rebuild(rewriter.target(), values, {rotated}));
    }
    return changed;
  }

  bool lie_apart(const Rotation& a, const Rotation& b) const {
    const auto ends_before = [&](const Rotation& first, const Rotation& second) {
      const Heads& heads = first.heads.value();
      const Expr end = heads.start + graph_[first.root].shape[heads.axis] * first.pairing.depth;
      return provably_non_negative(second.heads.value().start - end);
    };
    return ends_before(a, b) || ends_before(b, a);
  }

  // Anything else that read the product would need it computed a second time.
  bool leads_only_to(NodeId id, NodeId attention, const Operands& operands) const {
    const std::vector<NodeId>& given = graph_[attention].inputs;
    const bool is_cache = operands[1] != given[1] && (id == given[1] || id == given[2]);
    return id == attention || is_cache ||
           (id < attention && std::ranges::count(roots_, id) == 0 &&
            graph_[id].is<op::Elementwise, op::Cast, op::View, op::Concat, op::Matmul>() &&
            std::ranges::all_of(
                users_[id],
                [&](NodeId user) {
                  return !graph_[user].is<op::Matmul>() && leads_only_to(user, attention, operands);
                }));
  }

  bool can_fuse(const Rotation& rotation, NodeId attention, const Operands& operands) const {
    if (!rotation.heads || graph_[rotation.root].dtype != graph_[rotation.heads->result].dtype) return false;
    const NodeId product = product_under(graph_, rotation.heads->result).value();
    return graph_[product].region == graph_[attention].region && fixed_[graph_[product].inputs[1]] &&
           leads_only_to(product, attention, operands);
  }

  const Graph& graph_;
  const std::set<std::string>& shared_;
  Users users_;
  std::vector<bool> fixed_;
  std::vector<NodeId> roots_;
};

}  // namespace

Graph pair_rotations(const Graph& graph, const std::set<std::string>& shared) {
  return Rewriter::run(graph, RotationPairer(graph, shared));
}

}  // namespace ingot
