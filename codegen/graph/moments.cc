#include "codegen/graph/moments.h"

namespace ingot {
namespace {

bool reads_at(const Graph& graph, const Node& node, Expr offset) {
  const auto* seen = node.as<op::View>();
  return seen != nullptr && seen->valid == 1 &&
         provably_equal(flatten(seen->index, graph[node.inputs[0]].shape), offset);
}

NodeId without_reshape(const Graph& graph, NodeId id) { return is_reshape(graph, id) ? graph[id].inputs[0] : id; }

bool is_float32(const Node& node, ScalarOp op) { return node.applies(op) && node.dtype == DType::kF32; }

bool repeats_mean_of(const Graph& graph, const Node& repeated, NodeId rows) {
  if (repeated.shape.empty()) return false;
  Index row = axis_variables(repeated.shape);
  row.pop_back();
  if (!reads_at(graph, repeated, flatten(row, without_last(repeated.shape, 1)))) return false;
  const Node& mean = graph[repeated.inputs[0]];
  if (!is_float32(mean, ScalarOp::div)) return false;
  const auto* count = graph[mean.inputs[1]].as<op::Constant>();
  const std::optional<int64_t> width = repeated.shape.back().constant();
  const std::optional<Moment> total = moment_of(graph, without_reshape(graph, mean.inputs[0]));
  return count != nullptr && width && as_double(count->value) == static_cast<double>(*width) && total &&
         total->kind == Moment::kSum && total->rows == rows;
}

}  // namespace

bool is_reshape(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  return node.is<op::View>() && element_count(node.shape) == element_count(graph[node.inputs[0]].shape) &&
         reads_at(graph, node, flatten(axis_variables(node.shape), node.shape));
}

NodeId rows_beneath(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (!node.is<op::Cast, op::View>()) return id;
  const Node& input = graph[node.inputs[0]];
  if (node.shape.empty() || input.shape.empty() || node.shape.back() != input.shape.back()) return id;
  const bool widens = node.op == Op(op::Cast{}) && is_half(input.dtype) && node.dtype == DType::kF32;
  return widens || is_reshape(graph, id) ? rows_beneath(graph, node.inputs[0]) : id;
}

std::optional<Moment> moment_of(const Graph& graph, NodeId id) {
  const auto* reduction = graph[id].as<op::Reduce>();
  if (reduction == nullptr || graph[id].dtype != DType::kF32) return std::nullopt;
  const NodeId rows = rows_beneath(graph, graph[id].inputs[0]);
  if (reduction->combine == Combine::kSpread) return Moment{Moment::kSpread, rows};
  if (reduction->combine != Combine::kSum) return std::nullopt;
  const Node& terms = graph[rows];
  if (!is_float32(terms, ScalarOp::mul) || terms.inputs[0] != terms.inputs[1]) return Moment{Moment::kSum, rows};
  const NodeId squared = rows_beneath(graph, terms.inputs[0]);
  const std::optional<NodeId> centred = centred_rows(graph, squared);
  return centred ? Moment{Moment::kSpread, *centred} : Moment{Moment::kSquares, squared};
}

std::optional<NodeId> centred_rows(const Graph& graph, NodeId id) {
  if (!is_float32(graph[id], ScalarOp::sub)) return std::nullopt;
  const NodeId rows = rows_beneath(graph, graph[id].inputs[0]);
  return repeats_mean_of(graph, graph[graph[id].inputs[1]], rows) ? std::optional(rows) : std::nullopt;
}

}  // namespace ingot
