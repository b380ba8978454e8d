#include <algorithm>

#include "codegen/kernels/builder/config_text.h"
#include "codegen/kernels/gemm/gemm.h"
#include "codegen/kernels/gemm/hopper_gemm_config.h"
#include "codegen/kernels/operands/tensor_maps.h"
#include "codegen/kernels/tile/epilogue.h"

namespace ingot {
namespace {

class HopperGemmKernel {
 public:
  HopperGemmKernel(const Lowering& lowering, const Group& group)
      : lowering_(lowering),
        group_(group),
        node_(lowering.graph[group.anchor.value_or(0)]),
        conv_(node_.as<op::Conv>()) {
    const Shape& b = lowering.graph[node_.inputs[1]].shape;
    const auto split = node_.shape.end() - (conv_ != nullptr ? std::ssize(node_.shape) : 2);
    shape_ = {element_count(Shape(node_.shape.begin(), split)), element_count(Shape(split, node_.shape.end() - 1)),
              node_.shape.back(), ceil_div(b.back(), kStepDepth) * (conv_ != nullptr ? b[1] * b[2] : 1)};
  }

  void add_launches() const {
    for_each_gemm_launch(
        lowering_, group_, shape_, conv_ != nullptr ? "conv" : "gemm",
        [&](const GemmProblem& problem) { return gemm_candidates(problem, lowering_.plan.target); },
        [&](const GemmConfig& config, const std::string& problem, Expr condition) {
          add_launch(config, problem, condition);
        });
  }

 private:
  std::string matrix_tiles(KernelBuilder& builder, NodeId operand, int box_rows) const {
    const Shape& own = lowering_.graph[operand].shape;
    const size_t leading = own.size() - 2;
    const StridedSource source =
        conv_ != nullptr ? dense_source(lowering_.graph, operand) : copyable_source(lowering_.graph, operand, leading);
    const Expr rows = conv_ != nullptr ? own[0] : own[leading];
    const Expr depth = conv_ != nullptr ? own[1] * own[2] * own[3] : own.back();
    const Expr row_stride = rows == 1 ? round_up(depth, 8) : source.layout.strides[conv_ != nullptr ? 0 : leading];
    const Expr batch_stride = conv_ != nullptr ? 0 : merged_stride(source.layout, own, leading).value_or(0);
    const bool batched = batch_stride != 0;
    const std::string map = builder.tensor_map({lowering_.storage.at(source.node),
                                                source.layout.start,
                                                {depth, rows, batched ? shape_.batches : 1},
                                                {row_stride, batched ? batch_stride : row_stride},
                                                {kStepDepth, box_rows, 1},
                                                128});
    return fmt::format("MatrixTiles{{{}, {}}}", map, batched);
  }

  std::string window_tiles(KernelBuilder& builder, int pixels) const {
    const Shape& image = lowering_.graph[node_.inputs[0]].shape;
    const Shape& filters = lowering_.graph[node_.inputs[1]].shape;
    argument::TensorMap::Windows windows{pixels};
    std::vector<std::string> axes;
    for (const size_t i : {1, 0}) {
      const int64_t taps = filters[1 + i].constant().value_or(1);
      windows.lower.push_back(-conv_->padding[i]);
      windows.upper.push_back(conv_->padding[i] - (taps - 1) * conv_->dilation[i]);
      windows.stride.push_back(conv_->stride[i]);
      axes.insert(axes.begin(), fmt::format("{{{}, {}, {}, {}, {}}}", builder.int_parameter(node_.shape[1 + i]), taps,
                                            conv_->stride[i], conv_->padding[i], conv_->dilation[i]));
    }
    const StridedSource source = copyable_source(lowering_.graph, node_.inputs[0]);
    const std::string map = builder.tensor_map({.buffer = lowering_.storage.at(source.node),
                                                .start = source.layout.start,
                                                .sizes = {image[3], image[2], image[1], image[0]},
                                                .strides = map_strides(source, image),
                                                .box = {kStepDepth},
                                                .swizzle_bytes = 128,
                                                .windows = windows});
    return fmt::format("WindowTiles{{{}, {}, {}}}", map, builder.int_parameter(ceil_div(image[3], kStepDepth)),
                       join(axes));
  }

  void add_launch(const GemmConfig& config, const std::string& problem, Expr condition) const {
    const Graph& graph = lowering_.graph;
    const int lanes = provably_divisible(shape_.columns, 8) ? 8 : 1;
    const NodeId holder_of_b =
        conv_ != nullptr ? node_.inputs[1] : copyable_source(graph, node_.inputs[1], node_.shape.size() - 2).node;
    KernelBuilder builder(lowering_, layer_of(graph, group_));
    const std::string a =
        conv_ != nullptr ? window_tiles(builder, config.rows_a) : matrix_tiles(builder, node_.inputs[0], config.rows_a);
    const std::string b = matrix_tiles(builder, node_.inputs[1], config.tile_n / config.multicast);
    CodeWriter& out = builder.body();
    const std::string declarations =
        config_struct(graph[node_.inputs[0]].dtype, {{"kTileM", config.tile_m},
                                                     {"kTileN", config.tile_n},
                                                     {"kRowsA", config.rows_a},
                                                     {"kGroups", config.groups},
                                                     {"kPingPong", config.ping_pong},
                                                     {"kStages", config.stages},
                                                     {"kSplitK", config.split_k},
                                                     {"kMulticast", config.multicast},
                                                     {"kLanes", lanes},
                                                     {"kWeightsInB", graph[holder_of_b].is<op::Weight>()},
                                                     {"kMovesRegisters", config.moves_registers()},
                                                     {"kSharedBytes", config.shared_bytes}});
    out.line("const auto epilogue = {};",
             epilogue_function(builder, group_, shape_.batches, shape_.rows, shape_.columns, lanes));
    std::vector<std::string> sizes;
    for (const Expr& size : {shape_.batches, shape_.rows, shape_.columns, shape_.steps})
      sizes.push_back(builder.int_parameter(size));
    out.line("HopperGemm<Config>({{{}}}).run({}, {}, epilogue);", join(sizes), a, b);

    const Shape& filters = graph[node_.inputs[1]].shape;
    const Expr depth = filters.back() * (conv_ != nullptr ? filters[1] * filters[2] : 1);
    const int per_multiprocessor = config.shares_multiprocessor ? 2 : 1;
    Expr clusters = shape_.batches * ceil_div(shape_.rows, config.tile_m * config.multicast) *
                    ceil_div(shape_.columns, config.tile_n);
    if (config.split_k == 1)
      clusters = min(clusters, lowering_.plan.target.multiprocessors * per_multiprocessor / config.multicast);
    builder.add_launch({fmt::format("wgmma_{}_{}", conv_ != nullptr ? "conv" : "gemm", config.name()),
                        "hopper_gemm.cuh", config.threads(), clusters * config.cluster(), condition, config.cluster(),
                        config.shared_bytes, per_multiprocessor, declarations, 2 * element_count(node_.shape) * depth,
                        std::nullopt, problem});
  }

  const Lowering& lowering_;
  const Group& group_;
  const Node& node_;
  const op::Conv* conv_;
  GemmShape shape_;
};

}  // namespace

void generate_hopper_gemm(const Lowering& lowering, const Group& group) {
  HopperGemmKernel(lowering, group).add_launches();
}

}  // namespace ingot
