#include "codegen/passes/dequantization.h"

#include <algorithm>

namespace ingot {
namespace {

bool is_level(DType dtype) { return dtype == DType::kF8E4M3 || (!is_float(dtype) && dtype != DType::kBool); }

class Finder {
 public:
  Finder(const Graph& graph, Rewriter& rewriter) : graph_(graph), rewriter_(rewriter) {}

  std::optional<Dequantization> find(NodeId id) const {
    const Node& node = graph_[id];
    std::optional<Dequantization> found;
    if (const auto* seen = node.as<op::View>()) {
      if (seen->valid == 1) found = find(node.inputs[0]);
      if (found) see_through(node, *found);
    } else if (const auto* change = node.as<op::Cast>()) {
      if (!change->bits_of && keeps_values(graph_[node.inputs[0]].dtype, node.dtype)) found = find(node.inputs[0]);
    } else if (node.is<op::Elementwise>() && node.inputs.size() == 2 && byte_size(node.dtype) > 1) {
      found = find_with_factor(node);
    }
    if (found || !is_level(node.dtype) || node.is<op::Constant, op::Formula>()) return found;
    return Dequantization{id, rewriter_.copy_of(id)};
  }

 private:
  static bool keeps_values(DType from, DType to) {
    return is_float(to) ? byte_size(to) > 1 : !is_float(from) && is_signed(to) && byte_size(to) > byte_size(from);
  }

  void see_through(const Node& view, Dequantization& parts) const {
    parts.levels = rebuild(rewriter_.target(), view, {parts.levels});
    for (Values* list : {&parts.zeros, &parts.scales, &parts.divisors, &parts.offsets}) {
      for (Value& factor : *list) factor = rebuild(rewriter_.target(), view, {factor});
    }
  }

  // Whether it repeats fewer elements than it has.
  bool is_factor(NodeId id) const {
    const Node& node = graph_[id];
    if (node.is<op::Elementwise, op::Cast>())
      return std::ranges::all_of(node.inputs, [&](NodeId input) { return is_factor(input); });
    const auto count = [&](NodeId of) { return example_value(element_count(graph_[of].shape), graph_.sizes); };
    return node.is<op::Constant>() ||
           (node.is<op::View>() && (count(node.inputs[0]) < count(id) || is_factor(node.inputs[0])));
  }

  std::optional<Dequantization> find_with_factor(const Node& node) const {
    using enum ScalarOp;
    const ScalarOp op = node.as<op::Elementwise>()->op;
    const size_t side = (op == add || op == mul) && !is_factor(node.inputs[1]) ? 0 : 1;
    const bool is_affine = op == add || op == sub || (is_float(node.dtype) && (op == mul || op == div));
    std::optional<Dequantization> parts =
        is_affine && is_factor(node.inputs[side]) ? find(node.inputs[1 - side]) : std::nullopt;
    if (!parts) return std::nullopt;
    const Value factor = rewriter_.copy_of(node.inputs[side]);
    const bool is_scaled = !parts->scales.empty() || !parts->divisors.empty();
    if (op == mul || op == div) {
      if (!parts->offsets.empty()) return std::nullopt;
      (op == mul ? parts->scales : parts->divisors).push_back(factor);
    } else if (is_scaled) {
      parts->offsets.push_back(op == add ? factor : -factor);
    } else {
      parts->zeros.push_back(op == sub ? factor : -factor);
    }
    return parts;
  }

  const Graph& graph_;
  Rewriter& rewriter_;
};

bool is_same_at(Value x, const Index& one, const Index& other) {
  if (x->is<op::Constant>() || std::ranges::equal(one, other, [](Expr a, Expr b) { return provably_equal(a, b); }))
    return true;
  if (const auto* seen = x->as<op::View>()) {
    const auto mapped = [&](const Index& at) {
      Index index = seen->index;
      for (Expr& position : index) position = substitute(position, at_index(at));
      return index;
    };
    return seen->valid == 1 && is_same_at(x.input(0), mapped(one), mapped(other));
  }
  return x->is<op::Elementwise, op::Cast>() &&
         std::ranges::all_of(x->inputs, [&](NodeId input) { return is_same_at({x.graph, input}, one, other); });
}

}  // namespace

Values Dequantization::factors() const {
  Values all;
  for (const Values* list : {&zeros, &scales, &divisors, &offsets}) all.insert(all.end(), list->begin(), list->end());
  return all;
}

std::optional<Dequantization> find_dequantization(const Graph& graph, Rewriter& rewriter, NodeId id) {
  return Finder(graph, rewriter).find(id);
}

int64_t group_of(const Dequantization& parts) {
  const Index at = axis_variables(parts.levels.shape());
  const int64_t depth = parts.levels.shape().back().constant().value_or(1);
  for (int64_t group = depth; group > 1; --group) {
    if (depth % group != 0 && (group & (group - 1)) != 0) continue;
    Index first = at;
    first.back() = floor_div(at.back(), group) * group;
    if (std::ranges::all_of(parts.factors(), [&](Value factor) { return is_same_at(factor, at, first); })) return group;
  }
  return 1;
}

}  // namespace ingot
