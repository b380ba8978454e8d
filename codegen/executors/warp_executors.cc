#include "codegen/executors/tensor_core_checks.h"
#include "codegen/kernels/attention/attention.h"
#include "codegen/kernels/gemm/contraction.h"
#include "codegen/kernels/gemm/gemm.h"
#include "codegen/kernels/gemm/recurrence.h"
#include "codegen/kernels/operands/chunks.h"

namespace ingot {
namespace {

Reason check_instructions(const Target& target) {
  if (target.warp_matrices != WarpMatrices::none) return std::nullopt;
  return fmt::format("{} has neither mma.sync nor MFMA", target.name);
}

class WarpGemm final : public Executor {
 public:
  explicit WarpGemm(bool tf32) : tf32_(tf32) {}

  std::string name() const override { return "warp_gemm"; }
  bool handles(const Node& node) const override { return is_product(node); }

  Reason check(const Graph& graph, NodeId id, const Target& target) const override {
    if (Reason reason = check_instructions(target)) return reason;
    const Node& left = graph[graph[id].inputs[0]];
    if (Reason reason = check_operand_type(graph, id, true)) return reason;
    if (left.shape.back() == 0) return "the depth is 0";
    if (Reason reason = check_groups(graph[graph[id].inputs[1]], 8)) return reason;
    return check_row_length(left.shape.back(), "the depth", chunk_elements(left.dtype));
  }

  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override {
    return product_holders(graph, id, chunk_holder);
  }

  int epilogue_reach(const Node& node) const override { return provably_divisible(node.shape.back(), 8) ? 2 : 1; }
  bool leaves_few_rows() const override { return true; }
  void lower(const Lowering& lowering, const Group& group) const override {
    generate_warp_gemm(lowering, group, tf32_ && lowering.plan.target.has_tf32);
  }

 private:
  bool tf32_;
};

class WarpAttention final : public Executor {
 public:
  std::string name() const override { return "warp_attention"; }
  bool handles(const Node& node) const override { return node.is<op::Attention>(); }

  Reason check(const Graph& graph, NodeId id, const Target& target) const override {
    if (Reason reason = check_instructions(target)) return reason;
    return check_half_attention(graph, id);
  }

  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override {
    std::vector<NodeId> nodes;
    for (size_t i = 0; i < 3; ++i) nodes.push_back(chunk_holder(graph, graph[id].inputs[i]));
    return nodes;
  }

  void lower(const Lowering& lowering, const Group& group) const override { generate_warp_attention(lowering, group); }
};

class WarpPagedAttention final : public Executor {
 public:
  std::string name() const override { return "warp_paged_attention"; }
  bool handles(const Node& node) const override { return node.is<op::PagedAttention>(); }

  Reason check(const Graph& graph, NodeId id, const Target& target) const override {
    if (Reason reason = check_instructions(target)) return reason;
    return check_half_attention(graph, id);
  }

  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override {
    return paged_operand_holders(graph, id);
  }

  void lower(const Lowering& lowering, const Group& group) const override {
    generate_paged_attention(lowering, group, PagedTier::kWarp);
  }
};

class WarpRecurrence final : public Executor {
 public:
  std::string name() const override { return "warp_recurrence"; }
  bool handles(const Node& node) const override { return node.is<op::Recurrence>(); }

  Reason check(const Graph& graph, NodeId id, const Target& target) const override {
    if (Reason reason = check_instructions(target)) return reason;
    if (compute_type(graph[id].dtype) != DType::kF32 || graph[graph[id].inputs[1]].dtype != graph[id].dtype)
      return "it takes f16, bf16 or f32";
    if (can_keep_recurrent_weights(graph[id], target)) return std::nullopt;
    return "its rows are not aligned to 16 bytes, or its weights do not fit 32 multiprocessors";
  }

  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override { return {graph[id].inputs[1]}; }
  void lower(const Lowering& lowering, const Group& group) const override { generate_recurrence(lowering, group); }
};

}  // namespace

Executors warp_executors(bool tf32) {
  static const WarpGemm exact_gemm(false);
  static const WarpGemm tf32_gemm(true);
  static const WarpAttention attention;
  static const WarpPagedAttention paged;
  static const WarpRecurrence recurrence;
  return {tf32 ? &tf32_gemm : &exact_gemm, &attention, &paged, &recurrence};
}

}  // namespace ingot
