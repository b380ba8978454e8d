// Executors that take every type and shape on every target.
#include "codegen/executors/executor.h"
#include "codegen/graph/layout.h"
#include "codegen/kernels/attention/attention.h"
#include "codegen/kernels/gemm/contraction.h"
#include "codegen/kernels/gemm/depthwise_conv.h"
#include "codegen/kernels/gemm/gemm.h"
#include "codegen/kernels/maps/maps.h"

namespace ingot {
namespace {

template <class Operation>
class Portable : public Executor {
 public:
  Portable(const char* name, void (*generate)(const Lowering&, const Group&)) : name_(name), generate_(generate) {}

  std::string name() const override { return name_; }
  bool handles(const Node& node) const override { return node.is<Operation>(); }
  void lower(const Lowering& lowering, const Group& group) const override { generate_(lowering, group); }

 private:
  const char* name_;
  void (*generate_)(const Lowering&, const Group&);
};

class PortableGemm final : public Portable<op::Matmul> {
 public:
  PortableGemm() : Portable("portable_gemm", generate_portable_gemm) {}
  bool handles(const Node& node) const override { return is_product(node); }
  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override {
    return product_holders(graph, id);
  }
  int epilogue_reach(const Node& node) const override { return provably_divisible(node.shape.back(), 2) ? 2 : 1; }
};

class PortableDepthwise final : public Portable<op::Conv> {
 public:
  PortableDepthwise() : Portable("portable_depthwise", generate_depthwise_conv) {}
  bool handles(const Node& node) const override { return node.is<op::Conv>() && node.as<op::Conv>()->groups > 1; }
  std::optional<std::string> check(const Graph& graph, NodeId id, const Target& /*target*/) const override {
    return is_depthwise(graph, graph[id]) ? std::nullopt : std::optional<std::string>("a group has several channels");
  }
  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override {
    return {depthwise_image_holder(graph, id)};
  }
  int epilogue_reach(const Node& /*node*/) const override { return 1; }
};

class PortableScan final : public Portable<op::Scan> {
 public:
  PortableScan() : Portable("portable_scan", generate_scan) {}
  // A transpose through shared memory costs less than reading each element from a line of its own.
  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override {
    constexpr int64_t kManyElements = 1 << 16;
    const bool is_large = example_value(element_count(graph[id].shape), graph.sizes) >= kManyElements;
    return is_large && runs_down_columns(graph, graph[id].inputs[0]) ? graph[id].inputs : std::vector<NodeId>();
  }
};

template <class Operation>
class PortableFromMemory final : public Portable<Operation> {
 public:
  using Portable<Operation>::Portable;
  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override { return graph[id].inputs; }
};

class PortablePagedAttention final : public Portable<op::PagedAttention> {
 public:
  PortablePagedAttention()
      : Portable("portable_paged_attention", [](const Lowering& lowering, const Group& group) {
          generate_paged_attention(lowering, group, PagedTier::kPortable);
        }) {}
  std::vector<NodeId> needs_in_memory(const Graph& graph, NodeId id) const override {
    return paged_operand_holders(graph, id);
  }
};

}  // namespace

Executors portable_executors() {
  static const PortableGemm gemm;
  static const PortableDepthwise depthwise;
  static const PortableFromMemory<op::ArgSort> sort("portable_sort", generate_sort);
  static const PortableScan scan;
  static const Portable<op::Scatter> scatter("portable_scatter", generate_scatter);
  static const PortableFromMemory<op::Routine> routine("portable_routine", generate_routine);
  static const PortableFromMemory<op::Sample> sample("portable_sample", generate_sample);
  static const PortablePagedAttention paged;
  return {&gemm, &depthwise, &sort, &scan, &scatter, &routine, &sample, &paged};
}

}  // namespace ingot
