#include "codegen/executors/tensor_core_checks.h"
#include "codegen/kernels/attention/attention.h"
#include "codegen/kernels/gemm/contraction.h"
#include "codegen/kernels/gemm/gemm.h"
#include "codegen/kernels/operands/copied_tiles.h"
#include "codegen/kernels/operands/tensor_maps.h"

namespace ingot {
namespace {

Reason check_tensor_cores(const Graph& graph, NodeId id, const Target& target) {
  if (!target.has_wgmma) return fmt::format("{} has no wgmma", target.name);
  return check_half_operands(graph, id);
}

class HopperGemm : public Executor {
 public:
  std::string name() const override { return "hopper_gemm"; }
  bool handles(const Node& node) const override { return node.is<op::Matmul>(); }

  Reason check(const Graph& graph, NodeId id, const Target& target) const override {
    if (Reason reason = check_tensor_cores(graph, id, target)) return reason;
    const Expr depth = graph[graph[id].inputs[0]].shape.back();
    if (depth.range().low < 1) return fmt::format("the depth {} may be 0", depth);
    return check_row_length(depth, "the depth");
  }

  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override {
    const Contraction contraction = contraction_of(graph, id);
    return {tile_holder(graph, contraction.a), tile_holder(graph, contraction.b)};
  }

  int epilogue_reach(const Node& node) const override { return provably_divisible(node.shape.back(), 8) ? 2 : 1; }
  void lower(const Lowering& lowering, const Group& group) const override { generate_hopper_gemm(lowering, group); }
};

class HopperConv final : public HopperGemm {
 public:
  std::string name() const override { return "hopper_conv"; }
  bool handles(const Node& node) const override { return node.is<op::Conv>(); }

  Reason check(const Graph& graph, NodeId id, const Target& target) const override {
    if (Reason reason = check_tensor_cores(graph, id, target)) return reason;
    const auto& conv = *graph[id].as<op::Conv>();
    const std::optional<std::vector<int64_t>> filters = static_sizes(graph[graph[id].inputs[1]].shape);
    if (conv.groups != 1 || conv.stride.size() != 2 || !filters)
      return "it takes one group and a fixed window over two axes";
    if (filters->back() % 64 != 0) return fmt::format("{} input channels are not a multiple of 64", filters->back());
    for (size_t i = 0; i < 2; ++i) {
      const bool in_reach =
          conv.stride[i] <= 8 && conv.padding[i] <= 127 && ((*filters)[1 + i] - 1) * conv.dilation[i] <= 127;
      if (!in_reach) return "its stride, padding or window is past TMA's limits";
    }
    return std::nullopt;
  }
};

class HopperAttention final : public Executor {
 public:
  std::string name() const override { return "hopper_attention"; }
  bool handles(const Node& node) const override { return node.is<op::Attention>(); }

  Reason check(const Graph& graph, NodeId id, const Target& target) const override {
    if (Reason reason = check_tensor_cores(graph, id, target)) return reason;
    return check_attention_sizes(graph, id);
  }

  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override {
    std::vector<NodeId> nodes;
    for (size_t i = 0; i < 3; ++i) nodes.push_back(copyable_source(graph, graph[id].inputs[i]).node);
    return nodes;
  }

  void lower(const Lowering& lowering, const Group& group) const override {
    generate_hopper_attention(lowering, group);
  }
};

}  // namespace

Executors hopper_executors() {
  static const HopperGemm gemm;
  static const HopperConv conv;
  static const HopperAttention attention;
  return {&gemm, &conv, &attention};
}

}  // namespace ingot
