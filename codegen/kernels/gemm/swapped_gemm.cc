#include "codegen/graph/packed.h"
#include "codegen/kernels/builder/config_text.h"
#include "codegen/kernels/gemm/gemm.h"
#include "codegen/kernels/gemm/swapped_gemm_config.h"
#include "codegen/kernels/operands/copied_tiles.h"
#include "codegen/kernels/operands/packed_rows.h"

namespace ingot {
namespace {

class SwappedContraction {
 public:
  SwappedContraction(const Lowering& lowering, const Group& group)
      : lowering_(lowering),
        graph_(lowering.graph),
        group_(group),
        contraction_(contraction_of(graph_, group.anchor.value_or(0))),
        weights_(graph_[node_of(contraction_.b)]),
        packed_(weights_.as<op::Packed>()),
        element_(contraction_.element()),
        format_(describe_format()) {}

  void add_launches() const {
    for_each_gemm_launch(
        lowering_, group_, contraction_, "swapped_gemm", 64,
        [&](const GemmProblem& problem) { return swapped_candidates(problem, format_, lowering_.plan.target); },
        [&](const SwappedConfig& config, const std::string& problem, Expr condition) {
          add_launch(config, problem, condition);
        });
  }

 private:
  bool has_zeros() const { return packed_ != nullptr && weights_.inputs.size() > 2; }
  DType scale_type() const { return factor_type(graph_, node_of(contraction_.b), 1); }
  DType zero_type() const { return factor_type(graph_, node_of(contraction_.b), 2); }

  SwappedFormat describe_format() const {
    const int64_t depth = lowering_.example(contraction_.depth);
    if (packed_ == nullptr) return {16, 2, depth};
    return {.weight_bits = bits_of(packed_->code),
            .row_element_bytes = byte_size(element_),
            .depth = depth,
            .group = group_size(weights_),
            .factor_bytes = byte_size(scale_type()) + (has_zeros() ? byte_size(zero_type()) : 0),
            .widens_cheaply = packed_->code == Code::kU4 && scale_type() == element_ && zero_type() == DType::kU8};
  }

  std::string config_declaration(const SwappedConfig& config) const {
    return config_struct(element_,
                         {{"kBits", format_.weight_bits},
                          {"kCode", packed_ != nullptr ? static_cast<int>(packed_->code) : 0},
                          {"kGroup", std::max(format_.group, 1)},
                          {"kHasZeros", has_zeros()},
                          {"kZero", packed_ != nullptr ? static_cast<int>(packed_->zero) : 0},
                          {"kRowBytes", format_.weight_bytes_of(config.depth)},
                          {"kRows", config.rows},
                          {"kStages", config.stages},
                          {"kSplit", config.split},
                          {"kExperts", contraction_.ends ? static_cast<int>(contraction_.groups) : 0},
                          {"kMovesRegisters", config.moves_registers()},
                          {"kSharedBytes", config.shared_bytes}},
                         {{"Scale", scale_type()}, {"Zero", zero_type()}});
  }

  // Over a dense matrix for each group of rows.
  std::string map_of(KernelBuilder& builder, NodeId holder, Expr width, Expr height, std::vector<int> box,
                     int swizzle_bytes) const {
    box.push_back(1);
    return builder.tensor_map({.buffer = lowering_.storage.at(holder),
                               .start = 0,
                               .sizes = {width, height, contraction_.groups},
                               .strides = {width, width * height},
                               .box = box,
                               .swizzle_bytes = swizzle_bytes});
  }

  std::vector<std::string> weight_maps(KernelBuilder& builder, const SwappedConfig& config) const {
    const NodeId bytes = packed_ != nullptr ? weights_.inputs[0] : node_of(contraction_.b);
    const int row_bytes = format_.weight_bytes_of(config.depth);
    std::vector<std::string> maps = {
        map_of(builder, dense_holder(graph_, bytes), graph_[bytes].shape.back(), contraction_.columns,
               {row_bytes / byte_size(graph_[bytes].dtype), SwappedConfig::kOutputs}, row_bytes)};
    for (size_t i = 1; packed_ != nullptr && i < weights_.inputs.size(); ++i) {
      const NodeId factors = weights_.inputs[i];
      maps.push_back(map_of(builder, strided_source(graph_, factors).node, contraction_.columns,
                            graph_[factors].shape.back(),
                            {SwappedConfig::kOutputs, std::max(config.depth / format_.group, 1)}, 0));
    }
    maps.resize(3, maps[0]);
    return maps;
  }

  void add_launch(const SwappedConfig& config, const std::string& problem, Expr condition) const {
    KernelBuilder builder(lowering_, layer_of(graph_, group_));
    const std::string a = tile_reader(builder, contraction_.a, {config.rows, 128 / byte_size(element_)});
    const std::string b = join(weight_maps(builder, config));
    const std::string ends = ends_pointer(builder, contraction_);
    std::string epilogue = epilogue_function(builder, group_, contraction_, 8);
    if (contraction_.bytes) epilogue = with_row_scales(builder, epilogue, 8, node_of(contraction_.a));
    CodeWriter& out = builder.body();
    out.line("const auto epilogue = {};", epilogue);
    out.line("HopperSwappedGemm<Config>({{{}, {}, {}, {}}}).run({}, {{{}}}, epilogue);",
             builder.int_parameter(contraction_.rows), contraction_.columns, contraction_.steps(config.depth), ends, a,
             b);
    const Expr tiles = contraction_.tiles(config.rows, SwappedConfig::kOutputs);
    builder.require_int(tiles);
    builder.add_launch(
        {.family = fmt::format("wgmma_{}_{}", contraction_.ends ? "grouped" : "packed", config.name()),
         .header = "hopper_swapped_gemm.cuh",
         .threads = config.threads(),
         .blocks = config.split > 1 ? tiles * config.split
                                    : min(tiles, lowering_.plan.target.multiprocessors * config.resident),
         .condition = condition,
         .cluster = config.split,
         .shared_bytes = config.shared_bytes,
         .blocks_per_multiprocessor = config.resident,
         .declarations = wgmma_widths({config.rows}) + config_declaration(config),
         .flops = contraction_.flops(),
         .arithmetic = tensor_arithmetic(element_),
         .elements = max(contraction_.rows * max(contraction_.columns, contraction_.depth),
                         min(contraction_.rows, contraction_.groups) * contraction_.columns * contraction_.depth),
         .problem = problem});
  }

  const Lowering& lowering_;
  const Graph& graph_;
  const Group& group_;
  Contraction contraction_;
  const Node& weights_;
  const op::Packed* packed_;
  DType element_;
  SwappedFormat format_;
};

}  // namespace

void generate_swapped_gemm(const Lowering& lowering, const Group& group) {
  SwappedContraction(lowering, group).add_launches();
}

}  // namespace ingot
