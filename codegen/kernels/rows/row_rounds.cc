#include "codegen/kernels/rows/row_rounds.h"

#include <algorithm>

namespace ingot {
namespace {

class RoundPlanner {
 public:
  RoundPlanner(const Graph& graph, const Group& group)
      : graph_(graph),
        group_(group),
        row_(Expr::index("row", row_count(graph, group))),
        column_(Expr::index("column", group.width.value_or(1))) {}

  std::vector<Round> run(bool joint) {
    for (const NodeId id : group_.row_members) {
      if (!graph_[id].is<op::Reduce>() || (joint && join_earlier(id))) continue;
      const size_t position = joint ? rounds_before(graph_[id].inputs[0]) : rounds_.size();
      rounds_.resize(std::max(rounds_.size(), position + 1));
      Round& round = rounds_[position];
      round.totals.push_back({id, round.partials.size()});
      round.partials.push_back({Partial::kPlain, id, reduced_by(id)});
      rounds_before_[id] = position + 1;
    }
    return std::move(rounds_);
  }

 private:
  // A sum over a function of the difference between an element and a value of its row.
  struct ShiftedSum {
    Partial::Kind kind;
    RowElement difference;
    NodeId leader;  // The reduction that the shift comes from.
  };

  RowElement reduced_by(NodeId id) const {
    Index index = unflatten(row_, graph_[id].shape);
    index.push_back(column_);
    return {graph_[id].inputs[0], index};
  }

  // Looks through views and widening, which change no value.
  RowElement origin(const RowElement& element) const {
    const Node& node = graph_[element.node];
    if (const auto* seen = node.as<op::View>(); seen != nullptr && seen->valid == 1) {
      Index index;
      for (const Expr& position : seen->index) index.push_back(substitute(position, at_index(element.index)));
      return origin({node.inputs[0], index});
    }
    const bool widens = node.is<op::Cast>() && node.dtype == DType::kF32 && is_half(graph_[node.inputs[0]].dtype);
    return widens ? origin({node.inputs[0], element.index}) : element;
  }

  RowElement operand(const RowElement& of, size_t position) const {
    return origin({graph_[of.node].inputs[position], of.index});
  }
  bool applies(const RowElement& element, ScalarOp op) const { return graph_[element.node].applies(op); }
  Expr offset(const RowElement& element) const { return flatten(element.index, graph_[element.node].shape); }

  bool same(const RowElement& a, const RowElement& b) const {
    return a.node == b.node && provably_equal(offset(a), offset(b));
  }

  std::optional<ShiftedSum> match_shifted_sum(NodeId id) const {
    if (graph_[id].as<op::Reduce>()->combine != Combine::kSum || graph_[id].dtype != DType::kF32) return std::nullopt;
    const RowElement term = origin(reduced_by(id));
    const bool is_square = applies(term, ScalarOp::mul) && same(operand(term, 0), operand(term, 1));
    if (!is_square && !applies(term, ScalarOp::exp)) return std::nullopt;
    const RowElement difference = operand(term, 0);
    if (!applies(difference, ScalarOp::sub)) return std::nullopt;
    RowElement leader = operand(difference, 1);
    if (!provably_equal(offset(leader), row_)) return std::nullopt;
    // A mean scales its sum, and logsumexp puts a number in place of an infinite maximum.
    if (is_square && (applies(leader, ScalarOp::div) || applies(leader, ScalarOp::mul))) leader = operand(leader, 0);
    if (!is_square && applies(leader, ScalarOp::where)) leader = operand(leader, 2);
    const auto* reduction = graph_[leader.node].as<op::Reduce>();
    if (reduction == nullptr || reduction->combine != (is_square ? Combine::kSum : Combine::kMax)) return std::nullopt;
    return ShiftedSum{is_square ? Partial::kSpread : Partial::kExpSum, difference, leader.node};
  }

  bool join_earlier(NodeId id) {
    const std::optional<ShiftedSum> sum = match_shifted_sum(id);
    for (size_t position = 0; sum && position < rounds_.size(); ++position) {
      Round& round = rounds_[position];
      const auto partial = std::ranges::find(round.partials, sum->leader, &Partial::reduction);
      if (partial == round.partials.end()) continue;
      const RowElement shift = operand(sum->difference, 1);
      if (!same(origin(partial->element), operand(sum->difference, 0)) || rounds_before(shift.node) > position + 1)
        return false;
      partial->kind = sum->kind;
      round.totals.push_back({id, static_cast<size_t>(partial - round.partials.begin()), shift});
      rounds_before_[id] = position + 1;
      return true;
    }
    return false;
  }

  // How many rounds must end before the node is known.
  size_t rounds_before(NodeId id) {
    if (id < group_.members.front()) return 0;
    if (const auto found = rounds_before_.find(id); found != rounds_before_.end()) return found->second;
    size_t most = 0;
    for (const NodeId input : graph_[id].inputs) most = std::max(most, rounds_before(input));
    return rounds_before_[id] = most;
  }

  const Graph& graph_;
  const Group& group_;
  Expr row_;
  Expr column_;
  std::vector<Round> rounds_;
  std::map<NodeId, size_t> rounds_before_;
};

}  // namespace

std::vector<Round> plan_rounds(const Graph& graph, const Group& group, bool joint) {
  return RoundPlanner(graph, group).run(joint);
}

}  // namespace ingot
