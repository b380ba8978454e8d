#include "codegen/executors/tensor_core_checks.h"
#include "codegen/kernels/attention/attention.h"
#include "codegen/kernels/gemm/contraction.h"
#include "codegen/kernels/gemm/gemm.h"
#include "codegen/kernels/gemm/sharing_epilogue.h"
#include "codegen/kernels/operands/chunks.h"
#include "codegen/kernels/operands/copied_tiles.h"
#include "codegen/kernels/operands/tensor_maps.h"

namespace ingot {
namespace {

class HopperExecutor : public Executor {
 public:
  explicit HopperExecutor(bool tf32) : tf32_(tf32) {}

 protected:
  Reason check_tensor_cores(const Graph& graph, NodeId id, const Target& target) const {
    if (!target.has_wgmma) return fmt::format("{} has no wgmma", target.name);
    return check_operand_type(graph, id, tf32_);
  }

 private:
  bool tf32_;
};

// The copy engine could read such an operand only after it had been written out, at many times its size.
bool is_view_of_windows(const Graph& graph, const ContractionOperand& operand) {
  constexpr int64_t kLeastGrowth = 4;
  const NodeId id = node_of(operand);
  const NodeId source = chunk_holder(graph, id);
  const auto count = [&](NodeId node) { return example_value(element_count(graph[node].shape), graph.sizes); };
  return source != id && tile_holder(graph, operand) == id && count(id) >= kLeastGrowth * count(source);
}

class HopperGemm : public HopperExecutor {
 public:
  using HopperExecutor::HopperExecutor;

  std::string name() const override { return "hopper_gemm"; }
  bool handles(const Node& node) const override { return node.is<op::Matmul>(); }

  Reason check(const Graph& graph, NodeId id, const Target& target) const override {
    const Contraction contraction = contraction_of(graph, id);
    const Expr depth = contraction.depth;
    if (const Node& b = graph[node_of(contraction.b)]; b.is<op::Packed>() && target.has_wgmma) {
      if (!contraction.bytes || !has_one_group(b)) return "it widens no packed weights, and has no scales within a row";
      return check_row_length(depth, "the depth", 16);
    }
    if (Reason reason = check_tensor_cores(graph, id, target)) return reason;
    if (depth.range().low < 1) return fmt::format("the depth {} may be 0", depth);
    if (Reason reason = check_row_length(depth, "the depth", chunk_elements(contraction.operands))) return reason;
    return is_view_of_windows(graph, contraction.a) ? Reason("TMA cannot read its windows in place") : std::nullopt;
  }

  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override {
    const Contraction contraction = contraction_of(graph, id);
    std::vector<NodeId> nodes = {tile_holder(graph, contraction.a), tile_holder(graph, contraction.b)};
    if (contraction.bytes) nodes.push_back(dense_holder(graph, graph[node_of(contraction.b)].inputs[1]));
    return nodes;
  }

  int epilogue_reach(const Node& node) const override {
    return provably_divisible(node.shape.back(), 8 * (node.is<op::Conv>() ? node.as<op::Conv>()->groups : 1)) ? 2 : 1;
  }
  bool shares_epilogue(const Graph& graph, NodeId id) const override {
    return can_share_epilogue(contraction_of(graph, id));
  }
  bool leaves_few_rows() const override { return true; }
  void lower(const Lowering& lowering, const Group& group) const override { generate_hopper_gemm(lowering, group); }
};

class HopperConv final : public HopperGemm {
 public:
  using HopperGemm::HopperGemm;

  std::string name() const override { return "hopper_conv"; }
  bool handles(const Node& node) const override { return node.is<op::Conv>(); }

  Reason check(const Graph& graph, NodeId id, const Target& target) const override {
    if (Reason reason = check_tensor_cores(graph, id, target)) return reason;
    const Contraction contraction = contraction_of(graph, id);
    if (!static_sizes(graph[graph[id].inputs[1]].shape)) return "its filters' shape is not fixed";
    if (Reason reason = check_windows(std::get<operand::Windows>(contraction.a))) return reason;
    return check_row_length(contraction.tap_depth(), "a group's width", chunk_elements(contraction.operands));
  }
};

class HopperSwappedGemm final : public Executor {
 public:
  std::string name() const override { return "hopper_swapped_gemm"; }
  bool handles(const Node& node) const override { return is_product(node); }
  bool suits(const Graph& graph, const Node& node) const override {
    return node.is<op::GroupedMatmul>() || graph[node.inputs[1]].is<op::Packed>();
  }

  Reason check(const Graph& graph, NodeId id, const Target& target) const override {
    if (!target.has_wgmma) return fmt::format("{} has no wgmma", target.name);
    const Contraction contraction = contraction_of(graph, id);
    const Node& b = graph[node_of(contraction.b)];
    if (!is_half(contraction.operands))
      return fmt::format("it takes f16 or bf16, not {}; see --dtype", contraction.operands);
    const bool is_stored = b.is<op::Packed>() && graph[dense_holder(graph, b.inputs[0])].is<op::Weight>();
    if (graph[id].shape.size() != 2 || (b.is<op::Packed>() && !is_stored))
      return "it takes one stored weight, or a mixture's";
    if (contraction.depth.constant() < 1 || !contraction.columns.constant()) return "its weights' shape is not fixed";
    if (Reason reason = check_groups(b, contraction.bytes ? 128 : 32)) return reason;
    if (graph[node_of(contraction.a)].is<op::Packed>() && !contraction.bytes) return "it widens only the weights";
    if (is_stored && !has_one_group(b) && b.as<op::Packed>()->group % 64 != 0 && b.as<op::Packed>()->group != 32)
      return "its groups do not line up with its steps";
    if (Reason reason = check_row_length(contraction.columns, "the width", is_stored ? 16 : 8)) return reason;
    return check_row_length(contraction.depth, "the depth", is_stored ? 16 : 8);
  }

  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override {
    std::vector<NodeId> nodes = product_holders(graph, id, dense_holder);
    nodes.front() = tile_holder(graph, contraction_of(graph, id).a);
    return nodes;
  }

  int epilogue_reach(const Node& /*node*/) const override { return 2; }
  bool leaves_few_rows() const override { return true; }
  void lower(const Lowering& lowering, const Group& group) const override { generate_swapped_gemm(lowering, group); }
};

class HopperAttention final : public HopperExecutor {
 public:
  using HopperExecutor::HopperExecutor;

  std::string name() const override { return "hopper_attention"; }
  bool handles(const Node& node) const override { return node.is<op::Attention>(); }

  Reason check(const Graph& graph, NodeId id, const Target& target) const override {
    if (Reason reason = check_tensor_cores(graph, id, target)) return reason;
    const int64_t widest = std::max(graph[graph[id].inputs[0]].shape[3].range().high, graph[id].shape[3].range().high);
    if (!is_half(graph[id].dtype) && widest > 128) return "in tf32 it takes heads of up to 128";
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

// A step's few queries are bound by memory, so they take the warp-level kernel here too.
class HopperPagedAttention final : public Executor {
 public:
  std::string name() const override { return "hopper_paged_attention"; }
  bool handles(const Node& node) const override { return node.is<op::PagedAttention>(); }

  Reason check(const Graph& graph, NodeId id, const Target& target) const override {
    if (!target.has_wgmma) return fmt::format("{} has no wgmma", target.name);
    if (byte_size(graph[graph[id].inputs[op::PagedAttention::kKeys]].dtype) == 1)
      return "it cannot widen a cache of FP8";
    return check_half_attention(graph, id);
  }

  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override {
    std::vector<NodeId> nodes = paged_operand_holders(graph, id);
    nodes.push_back(copyable_source(graph, graph[id].inputs[0]).node);
    return nodes;
  }

  void lower(const Lowering& lowering, const Group& group) const override {
    generate_paged_attention(lowering, group, PagedTier::kHopper);
  }
};

}  // namespace

Executors hopper_executors(bool tf32) {
  static const std::array gemm = {HopperGemm(false), HopperGemm(true)};
  static const std::array conv = {HopperConv(false), HopperConv(true)};
  static const std::array attention = {HopperAttention(false), HopperAttention(true)};
  static const HopperSwappedGemm swapped;
  static const HopperPagedAttention paged;
  const size_t rounding = tf32 ? 1 : 0;
  return {&gemm.at(rounding), &swapped, &conv.at(rounding), &attention.at(rounding), &paged};
}

}  // namespace ingot
