#include "codegen/passes/find_norms.h"

#include <algorithm>
#include <utility>

#include "codegen/graph/moments.h"
#include "codegen/passes/passes.h"

namespace ingot {
namespace {

constexpr int kMostSteps = 8;

bool keeps_rows(const Graph& graph, NodeId id) {
  const Shape& shape = graph[id].shape;
  return is_reshape(graph, id) && !shape.empty() && !graph[graph[id].inputs[0]].shape.empty() &&
         shape.back() == graph[graph[id].inputs[0]].shape.back();
}

}  // namespace

NormFinder::NormFinder(const Graph& graph, const std::set<std::string>& shared)
    : graph_(graph), shared_(shared), fixed_(find_fixed_nodes(graph)), users_(graph.users()) {
  for (const NodeId root : graph.roots()) roots_.insert(root);
}

std::optional<NodeId> NormFinder::only_reader(NodeId id) const {
  return users_[id].size() == 1 && !is_root(id) ? std::optional(users_[id][0]) : std::nullopt;
}

bool NormFinder::is_fixed_row(NodeId id) const {
  const Node& node = graph_[id];
  const auto* seen = node.as<op::View>();
  if (seen == nullptr) return node.is<op::Constant>();
  bool is_alike = seen->valid == 1 && fixed_[node.inputs[0]];
  for (const Expr& position : seen->index)
    for_each_variable(position, [&](const Atom& atom) { is_alike &= atom.name == axis_name(node.shape.size() - 1); });
  return is_alike;
}

bool NormFinder::is_by_row(NodeId id) const {
  const auto* seen = graph_[id].as<op::View>();
  const auto mentions_column = [&](Expr e) { return mentions(e, axis_name(graph_[id].shape.size() - 1)); };
  return seen != nullptr && seen->valid == 1 && std::ranges::none_of(seen->index, mentions_column);
}

bool NormFinder::owns_weight(NodeId product) const {
  const NodeId weight = graph_[product].inputs[1];
  std::set<NodeId> parts;
  for (std::vector<NodeId> pending = {weight}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (!graph_[id].is<op::Constant, op::Formula>() && parts.insert(id).second)
      pending.insert(pending.end(), graph_[id].inputs.begin(), graph_[id].inputs.end());
  }
  return std::ranges::all_of(parts, [&](NodeId id) {
    const auto* stored = graph_[id].as<op::Weight>();
    return (stored == nullptr || !shared_.contains(stored->name)) && !graph_[id].is<op::Packed>() &&
           std::ranges::all_of(users_[id], [&](NodeId user) { return user == product || parts.contains(user); });
  });
}

// With more rows or wider ones, the longer epilogues cost as much as the launch. A product that streams its weights
// does its norm by itself.
bool NormFinder::can_take_norm(NodeId id) const {
  constexpr int64_t kWidestRow = 1536;
  constexpr int64_t kMostRows = 512;
  constexpr int64_t kFewRows = 16;
  constexpr int64_t kLargeWeight = 4'000'000;
  const Node& product = graph_[id];
  if (!product.is<op::Matmul>() || product.shape.size() != 2 || !fixed_[product.inputs[1]] || fixed_[product.inputs[0]])
    return false;
  const Node& weight = graph_[product.inputs[1]];
  const int64_t columns = weight.shape[0].constant().value_or(0);
  const int64_t depth = weight.shape[1].constant().value_or(0);
  const Range rows = product.shape[0].range();
  return is_half(weight.dtype) && columns > 0 && columns % 8 == 0 && depth > 0 && depth % 32 == 0 &&
         depth <= kWidestRow && rows.high <= kMostRows &&
         (columns * depth >= kLargeWeight ? rows.low : rows.high) > kFewRows && owns_weight(id);
}

// Other than by one sum, which can compute it again as a residual.
bool NormFinder::is_only_multiplied(NodeId id, bool& has_sum) const {
  return !is_root(id) && std::ranges::all_of(users_[id], [&](NodeId user) {
    if (keeps_rows(graph_, user)) return is_only_multiplied(user, has_sum);
    if (!graph_[user].applies(ScalarOp::add)) return can_take_norm(user);
    return !std::exchange(has_sum, true);
  });
}

bool NormFinder::follows_product(NodeId id, int steps) const {
  const Node& node = graph_[id];
  if (node.is<op::Matmul>()) return true;
  return steps > 0 && (node.is<op::Elementwise, op::Cast>() || keeps_rows(graph_, id)) &&
         std::ranges::any_of(node.inputs, [&](NodeId input) { return follows_product(input, steps - 1); });
}

// Whether the node is made of nothing but the moments of one tensor's rows.
bool NormFinder::find_reductions(NodeId id, int steps, Norm& norm) const {
  const Node& node = graph_[id];
  if (fixed_[id] || node.is<op::Constant>()) return true;
  if (const std::optional<Moment> moment = moment_of(graph_, id)) {
    if (norm.reductions.empty()) norm.rows = moment->rows;
    norm.reductions.push_back(id);
    return norm.rows == moment->rows;
  }
  return steps > 0 && node.is<op::Elementwise, op::Cast, op::View>() &&
         std::ranges::all_of(node.inputs, [&](NodeId input) { return find_reductions(input, steps - 1, norm); });
}

// Adds what the node does to the norm, and gives the node to which it does that.
std::optional<NodeId> NormFinder::take_step(NodeId id, Norm& norm) const {
  const Node& node = graph_[id];
  const auto is_wide_enough = [](DType dtype) { return is_half(dtype) || dtype == DType::kF32; };
  if (!is_wide_enough(node.dtype)) return std::nullopt;
  if (keeps_rows(graph_, id) || (node.is<op::Cast>() && !node.as<op::Cast>()->bits_of)) return node.inputs[0];
  if (!node.is<op::Elementwise>() || node.inputs.size() != 2) return std::nullopt;
  const ScalarOp op = node.as<op::Elementwise>()->op;
  const bool has_scale = norm.scale >= 0;
  for (const size_t side : {1, 0}) {
    const NodeId other = node.inputs[side];
    if (is_fixed_row(other) && (op == ScalarOp::mul || (op == ScalarOp::add && !has_scale))) {
      norm.by_column.emplace_back(op, other);
      return node.inputs[1 - side];
    }
    if (!has_scale && is_by_row(other) && (op == ScalarOp::mul || (op == ScalarOp::div && side == 1))) {
      norm.scale = other;
      norm.divides = op == ScalarOp::div;
      const bool is_of_moments = find_reductions(other, 2 * kMostSteps, norm) && !norm.reductions.empty();
      return is_of_moments ? std::optional(node.inputs[1 - side]) : std::nullopt;
    }
  }
  return std::nullopt;
}

std::optional<Norm> NormFinder::foldable_before(NodeId id) const {
  if ((users_[id].empty() && !is_root(id)) || !can_take_norm(id)) return std::nullopt;
  const NodeId operand = graph_[id].inputs[0];
  const NodeId result = keeps_rows(graph_, operand) ? graph_[operand].inputs[0] : operand;
  Norm norm;
  for (std::optional<NodeId> at = result; rows_beneath(graph_, *at) != norm.rows;) {
    if (centred_rows(graph_, *at) == norm.rows) {
      norm.mean = graph_[*at].inputs[1];
      break;
    }
    if (*at != result && !only_reader(*at)) return std::nullopt;
    at = take_step(*at, norm);
    if (!at) return std::nullopt;
  }
  bool has_sum = false;
  const bool gains = follows_product(norm.rows, kMostSteps) && is_only_multiplied(result, has_sum);
  return gains && graph_[norm.rows].dtype == graph_[operand].dtype ? std::optional(norm) : std::nullopt;
}

}  // namespace ingot
