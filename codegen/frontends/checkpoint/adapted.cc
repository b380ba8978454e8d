#include "codegen/frontends/checkpoint/adapted.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "codegen/frontends/checkpoint/step.h"
#include "codegen/graph/math/elementwise.h"
#include "codegen/graph/math/indexing.h"
#include "codegen/graph/rewrite.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"
#include "step_format.h"

namespace ingot {
namespace {

namespace step = ingot_device::step;

// A wrapper, such as a model with a head, may put a prefix on either name.
std::optional<std::string> find_name(const std::set<std::string>& names, const std::string& wanted) {
  if (names.contains(wanted)) return wanted;
  const auto is_alike = [&](const std::string& name) {
    return name.ends_with("." + wanted) || wanted.ends_with("." + name);
  };
  return std::ranges::count_if(names, is_alike) == 1 ? std::optional(*std::ranges::find_if(names, is_alike))
                                                     : std::nullopt;
}

// Its down and up factors as stored tensors in float32, with the scale in the second.
std::pair<Value, Value> factors_of(Graph& graph, const Adapter& adapter, const std::string& layer,
                                   const Shape& weight) {
  const LowRank& own = adapter.layers.at(layer);
  require(weight == Shape{own.up.shape[0], own.down.shape[1]}, "{} has {} as [{}, {}], and the model as [{}]",
          adapter.file, layer, own.up.shape[0], own.down.shape[1], join(weight));
  const auto stored = [&](const Tensor& tensor, const char* role) {
    const std::string name = fmt::format("adapter{}.{}.{}", graph.stored.size(), layer, role);
    graph.stored[name] = {tensor};
    return cast(add_node(graph, op::Weight{name}, {}, tensor.dtype, to_shape(tensor.shape)), DType::kF32);
  };
  const Value down = stored(own.down, "lora_A");
  return {down, stored(own.up, "lora_B") * own.scale};
}

// All the adapters of a layer are one pair of products, and each token keeps only its own adapter's ranks.
class AdapterWriter {
 public:
  AdapterWriter(const Graph& graph, const std::vector<Adapter>& adapters) : graph_(graph), adapters_(adapters) {
    std::set<std::string> linear;
    for (const Node& node : graph.nodes) {
      if (is_linear(node)) linear.insert(node.origin.layer);
    }
    for (size_t i = 0; i < adapters.size(); ++i) {
      for (const auto& [layer, factors] : adapters[i].layers) {
        const std::optional<std::string> own = find_name(linear, layer);
        require(own.has_value(), "{} adapts {}, which is no linear layer of the model", adapters[i].file, layer);
        uses_[*own].emplace_back(i, layer);
      }
    }
  }

  std::optional<Value> operator()(Rewriter& rewriter, NodeId id) const {
    const Node& node = graph_[id];
    if (node.op == Op(op::Input{step::kPositions})) {
      const Value both = rewriter.kept(id);
      return apply(ScalarOp::bit_and, {both, constant_like(both, (int64_t{1} << step::kAdapterBit) - 1)});
    }
    if (!is_linear(node) || !uses_.contains(node.origin.layer)) return std::nullopt;
    const Value base = rewriter.kept(id);
    return base + correction(rewriter.copy_of(node.inputs[0]), node.origin.layer, graph_[node.inputs[1]].shape);
  }

 private:
  static bool is_linear(const Node& node) { return node.is<op::Matmul>() && node.shape.size() == 2; }

  static Value adapter_of_rows(Graph& graph, Expr rows, const std::string& layer) {
    const Value both = input_at(graph, step::kPositions);
    const Value of_tokens = apply(ScalarOp::shift_right, {both, constant_like(both, int64_t{step::kAdapterBit})});
    const Value sampled = input_at(graph, step::kRows);
    require(rows == both.size(0) || rows == sampled.size(0),
            "the rows of {} are not tokens, so it cannot take an adapter", layer);
    return rows == both.size(0) ? of_tokens : take_slices(of_tokens, 0, sampled);
  }

  Value correction(Value x, const std::string& layer, const Shape& weight) const {
    Graph& graph = *x.graph;
    Values downs, ups;
    std::vector<std::pair<int64_t, Expr>> ends;
    for (const auto& [adapter, name] : uses_.at(layer)) {
      const auto [down, up] = factors_of(graph, adapters_[adapter], name, weight);
      downs.push_back(down);
      ups.push_back(up);
      ends.emplace_back(adapter + 1, (ends.empty() ? 0 : ends.back().second) + down.size(0));
    }
    // Whole chunks of ranks keep the rows aligned.
    const Expr padding = round_up(ends.back().second, 8) - ends.back().second;
    downs.push_back(constant(graph, DType::kF32, {padding, weight[1]}, 0.0));
    ups.push_back(constant(graph, DType::kF32, {weight[0], padding}, 0.0));
    const Value narrow = matmul(x, cast(concat(downs, 0), x.dtype()));
    const Expr rank = axis_variables({narrow.size(1)})[0];
    Expr owner = -1;
    for (const auto& [number, end] : std::views::reverse(ends)) owner = select(less(rank, end), number, owner);
    const Value is_own = is_equal(unsqueeze(adapter_of_rows(graph, x.size(0), layer), 1),
                                  formula(graph, DType::kI64, {narrow.size(1)}, owner));
    return matmul(where(is_own, narrow, 0), cast(concat(ups, 1), x.dtype()));
  }

  const Graph& graph_;
  const std::vector<Adapter>& adapters_;
  // For each of the model's layers: an adapter's position, and its name for that layer.
  std::map<std::string, std::vector<std::pair<size_t, std::string>>> uses_;
};

}  // namespace

Graph with_adapters(const Graph& graph, const std::vector<Adapter>& adapters) {
  return Rewriter::run(graph, AdapterWriter(graph, adapters));
}

Graph with_adapter_merged(const Graph& transforms, const Adapter& adapter) {
  std::set<std::string> names;
  for (const Node& node : transforms.nodes) {
    if (const auto* weight = node.as<op::Weight>();
        weight != nullptr && is_float(node.dtype) && byte_size(node.dtype) > 1)
      names.insert(weight->name);
  }
  std::map<std::string, std::string> layer_of;
  for (const auto& [layer, factors] : adapter.layers) {
    const std::optional<std::string> name = find_name(names, layer + ".weight");
    require(name.has_value(),
            "{} adapts {}, and the base has no float weight of its own there; over a quantised base, compile with "
            "--adapter",
            adapter.file, layer);
    layer_of[*name] = layer;
  }
  Graph result = transforms.empty_copy();
  Values copies;
  for (const Node& node : transforms.nodes) {
    Values inputs;
    for (const NodeId input : node.inputs) inputs.push_back(copies[input]);
    Value& copy = copies.emplace_back(add_node(result, node.op, inputs, node.dtype, node.shape));
    const auto* weight = node.as<op::Weight>();
    if (weight == nullptr || !layer_of.contains(weight->name)) continue;
    const Shape shape = adapter.is_transposed ? Shape(node.shape.rbegin(), node.shape.rend()) : node.shape;
    const auto [down, up] = factors_of(result, adapter, layer_of.at(weight->name), shape);
    const Value change = adapter.is_transposed ? matmul(transpose(down, 0, 1), up) : matmul(up, transpose(down, 0, 1));
    copy = cast(cast(copy, DType::kF32) + change, node.dtype);
  }
  for (const auto& [name, id] : transforms.outputs) result.outputs.push_back({name, copies[id].id});
  return result;
}

}  // namespace ingot
