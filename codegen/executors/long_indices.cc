#include "codegen/executors/long_indices.h"

#include "codegen/graph/build.h"

namespace ingot {

std::set<Expr> IndexLengths::expressions_of(NodeId id, bool is_stored) const {
  const Shape& shape = graph_[id].shape;
  return is_stored ? std::set{flatten(axis_variables(shape), shape)} : inlined_[id];
}

bool IndexLengths::add(NodeId id, const std::vector<bool>& realized) {
  const Node& node = graph_[id];
  std::set<Expr>& own = inlined_[id];
  if (const auto* known = node.as<op::Formula>()) own.insert(known->value);
  if (!node.is<op::Elementwise, op::Cast, op::Concat, op::View, op::Gather>()) return false;
  const auto* seen = node.as<op::View>();
  const bool moves = seen != nullptr || node.is<op::Gather>();
  for (size_t i = moves ? 1 : 0; i < node.inputs.size(); ++i)
    own.merge(expressions_of(node.inputs[i], realized[node.inputs[i]]));
  if (!moves) return false;

  if (seen != nullptr) own.insert(seen->valid);
  const Index& index = seen != nullptr ? seen->index : node.as<op::Gather>()->index;
  const NodeId source = node.inputs[0];
  std::set<Expr> moved;
  for (const Expr& inner : expressions_of(source, realized[source])) {
    const Expr composed = substitute(inner, at_index(index));
    if (!realized[source] && has_outgrown({composed}, {inner}, index)) {
      own.insert(flatten(index, graph_[source].shape));
      return true;
    }
    moved.insert(composed);
  }
  own.merge(moved);
  return false;
}

}  // namespace ingot
