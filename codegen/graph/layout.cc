#include "codegen/graph/layout.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace ingot {
namespace {

// The operand that elementwise work streams through, as against those that it repeats.
std::optional<NodeId> streamed_operand(const Graph& graph, const Node& node) {
  if (!node.is<op::Elementwise, op::Cast>()) return std::nullopt;
  const auto count = [&](NodeId id) { return example_value(element_count(graph[id].shape), graph.sizes); };
  for (const NodeId input : node.inputs) {
    const Node& operand = graph[input];
    const bool repeats = operand.is<op::View>() && count(operand.inputs[0]) < count(input);
    if (!repeats && !operand.is<op::Constant, op::Formula>()) return input;
  }
  return std::nullopt;
}

// Work on a computed tensor is already in that tensor's order, so this need not look far.
Expr offset_in_memory(const Graph& graph, NodeId id) {
  constexpr int kMostSteps = 6;
  Index index = axis_variables(graph[id].shape);
  for (int step = 0, views = 0; step < kMostSteps && views < 2; ++step) {
    if (const auto* seen = graph[id].as<op::View>()) {
      const Substitution at = at_index(std::exchange(index, seen->index));
      for (Expr& position : index) position = substitute(position, at);
      id = graph[id].inputs[0];
      ++views;
    } else {
      id = streamed_operand(graph, graph[id]).value_or(id);
    }
  }
  return flatten(index, graph[id].shape);
}

}  // namespace

bool has_own_layout(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  return !node.inputs.empty() && (!node.is<op::Elementwise>() || streamed_operand(graph, node));
}

std::vector<double> memory_strides(const Graph& graph, NodeId id) {
  const Shape& shape = graph[id].shape;
  std::vector<double> strides(shape.size());
  if (example_value(element_count(shape), graph.sizes) <= 0) return strides;
  const Expr offset = offset_in_memory(graph, id);
  const auto at = [&](size_t axis, int64_t position) {
    const std::string moving = axis_name(axis);
    return static_cast<double>(evaluate(offset, [&](const Atom& atom) -> int64_t {
      if (atom.kind == AtomKind::kIndex) return atom.name == moving ? position : 0;
      return std::ranges::find(graph.sizes, atom.name, &SizeVariable::name)->example;
    }));
  };
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t last = example_value(shape[axis], graph.sizes) - 1;
    if (last > 0) strides[axis] = std::abs(at(axis, last) - at(axis, 0)) / static_cast<double>(last);
  }
  return strides;
}

std::vector<size_t> in_memory_order(std::vector<size_t> axes, const std::vector<double>& strides) {
  std::vector<size_t> moving = axes;
  std::erase_if(moving, [&](size_t axis) { return strides[axis] == 0; });
  std::ranges::stable_sort(moving, std::greater(), [&](size_t axis) { return strides[axis]; });
  for (size_t next = 0; size_t& axis : axes) {
    if (strides[axis] != 0) axis = moving[next++];
  }
  return axes;
}

std::optional<std::vector<size_t>> transposed_order(const Graph& graph, NodeId id) {
  constexpr int64_t kShortestRun = 8;
  const Node& node = graph[id];
  if (!node.is<op::View>() || !has_own_layout(graph, node.inputs[0]) || node.shape.size() < 2) return std::nullopt;
  const std::vector<double> strides = memory_strides(graph, id);
  std::vector<size_t> all(strides.size());
  std::iota(all.begin(), all.end(), 0);
  const auto is_repeated = [&](size_t axis) {
    return strides[axis] == 0 && example_value(node.shape[axis], graph.sizes) > 1;
  };
  const std::vector<size_t> order = in_memory_order(all, strides);
  const size_t inner = order.back();
  if (inner == all.back() || strides[inner] != 1 || std::ranges::any_of(all, is_repeated)) return std::nullopt;
  return example_value(node.shape[inner], graph.sizes) >= kShortestRun ? std::optional(order) : std::nullopt;
}

bool runs_down_columns(const Graph& graph, NodeId id) {
  const std::vector<double> strides = memory_strides(graph, id);
  const auto inner = std::find_if(strides.rbegin() + 1, strides.rend(), [](double stride) { return stride != 0; });
  return inner != strides.rend() && *inner < strides.back();
}

std::vector<size_t> inverse_order(const std::vector<size_t>& order) {
  std::vector<size_t> inverse(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

}  // namespace ingot
