#include "codegen/kernels/gemm/streamed_gemm.h"

#include <algorithm>

#include "codegen/graph/packed.h"
#include "codegen/kernels/builder/config_text.h"
#include "codegen/kernels/gemm/gemm_problem.h"
#include "codegen/kernels/operands/packed_rows.h"
#include "codegen/kernels/rows/rows.h"
#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {
namespace {

constexpr int kPieceBytes = 128;
constexpr int kReductionBytes = 1024;  // What a prologue may take of static shared memory.

int rounded_up(int64_t a, int64_t b) { return static_cast<int>((a + b - 1) / b); }

struct StreamedConfig {
  int warps;
  int stages;

  std::string name() const { return fmt::format("{}warps_stages{}", warps, stages); }
};

class StreamedProduct {
 public:
  StreamedProduct(const Lowering& lowering, const Group& group)
      : lowering_(lowering),
        graph_(lowering.graph),
        target_(lowering.plan.target),
        group_(group),
        contraction_(contraction_of(graph_, group.anchor.value_or(0))),
        weights_(graph_[node_of(contraction_.b)]),
        packed_(weights_.as<op::Packed>()),
        holder_(dense_holder(graph_, packed_ != nullptr ? weights_.inputs[0] : node_of(contraction_.b))),
        outputs_(contraction_.columns.constant().value_or(0)),
        depth_(contraction_.depth.constant().value_or(0)),
        bits_(packed_ != nullptr ? bits_of(packed_->code) : 16) {}

  int most_rows() const {
    constexpr int64_t kMostStagedBytes = 32 << 10;
    if (!has_usable_operands() || !has_band_for_few_rows(lowering_, contraction_)) return 0;
    int rows = 8;
    while (rows > 0 && rows * depth_ * row_element_bytes() > kMostStagedBytes) rows /= 2;
    const Range range = contraction_.rows.range();
    return rows < range.low || range.high < 1
               ? 0
               : std::min(rows, static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(range.high, 8))));
  }

  // The threads hold all of a prologue's rows in their registers.
  int most_folded_rows() const {
    constexpr int64_t kMostElements = 8192;
    if (most_rows() * depth_ <= kMostElements) return most_rows();
    return depth_ <= 2 * kMostElements && contraction_.rows.range().low <= 1 ? 1 : 0;
  }

  // One row is the common case, and has the cheapest prologue.
  void add_launches(const Group* prologue) const {
    const int most = most_rows();
    if (contraction_.rows.range().low <= 1) add_launch(1, at_least(1, contraction_.rows), prologue);
    if (most == 1) return;
    add_launch(most, both(less(1, contraction_.rows), at_least(most, contraction_.rows)),
               most_folded_rows() == most ? prologue : nullptr);
  }

 private:
  int row_element_bytes() const { return byte_size(contraction_.element()); }
  int piece_depth() const { return kPieceBytes * 8 / bits_; }
  int pieces() const { return rounded_up(depth_, piece_depth()); }
  int blocks() const { return std::min(rounded_up(outputs_, 16), target_.multiprocessors); }
  int units_each() const { return rounded_up(rounded_up(outputs_, 16), blocks()); }

  bool has_usable_operands() const {
    constexpr int64_t kLeastWeights = 1 << 16;
    const bool is_plain = contraction_.batches == 1 && !contraction_.ends;
    const bool rows_suit = contraction_.bytes
                               ? compute_type(contraction_.operands) == DType::kF32
                               : is_half(contraction_.operands) && !graph_[node_of(contraction_.a)].is<op::Packed>();
    if (!is_plain || !rows_suit || outputs_ * depth_ < kLeastWeights || outputs_ < 16 || outputs_ > 1 << 24 ||
        depth_ * bits_ % 128 != 0 || !lowering_.storage.contains(holder_))
      return false;
    if (packed_ == nullptr) return true;
    const bool groups_line_up = group_size(weights_) % 32 == 0 && (group_size(weights_) % piece_depth() == 0 ||
                                                                   piece_depth() % group_size(weights_) == 0);
    return groups_line_up && outputs_ % 16 == 0 &&
           std::all_of(weights_.inputs.begin() + 1, weights_.inputs.end(),
                       [&](NodeId id) { return lies_by_group(id); });
  }

  bool lies_by_group(NodeId factors) const {
    const StridedSource source = strided_source(graph_, factors);
    const std::vector<Expr>& strides = source.layout.strides;
    return graph_[source.node].is<op::Weight>() && source.layout.start == 0 && strides.end()[-2] == 1 &&
           (graph_[factors].shape.back() == 1 || strides.back() == outputs_);
  }

  int stage_bytes() const {
    int factor_bytes = 0;
    for (size_t i = 1; packed_ != nullptr && i < weights_.inputs.size(); ++i)
      factor_bytes += byte_size(graph_[weights_.inputs[i]].dtype);
    return 16 * (kPieceBytes + std::max(piece_depth() / group_size(weights_), 1) * factor_bytes);
  }

  int units_together(int rows, int warps) const {
    constexpr int kMostSumBytes = 8 << 10;
    return std::max(
        std::min({units_each(), kMostSumBytes / (warps * rows * 64), warps * 2 * contraction_.lanes() / rows}), 1);
  }

  int shared_bytes(int rows, const StreamedConfig& config) const {
    return config.warps * (config.stages * (stage_bytes() + 8) + units_together(rows, config.warps) * rows * 64) +
           rows * (pieces() * piece_depth() * row_element_bytes() + 32) + 16;
  }

  int pieces_each(int warps) const { return units_each() * rounded_up(pieces(), warps); }

  // Such a block has all its weights before its rows come, and nothing to gain from a multiprocessor of its own.
  bool is_brief(int rows, const StreamedConfig& config) const {
    return bits_ > 4 && config.stages == pieces_each(config.warps) &&
           shared_bytes(rows, config) + kReductionBytes <= target_.shared_bytes_each(2) - kReductionBytes - 256;
  }

  // The most promising first. Widening 4 bits needs more warps, and a deeper ring only makes other loads queue.
  std::vector<StreamedConfig> candidates(int rows) const {
    std::vector<StreamedConfig> wanted = {{8, 4}, {16, 2}, {8, 6}};
    if (bits_ == 4) std::swap(wanted[0], wanted[1]);
    if (const StreamedConfig whole{8, pieces_each(8)}; whole.stages <= 6 && is_brief(rows, whole))
      wanted.insert(wanted.begin(), whole);
    const int64_t room = (target_.has_wgmma ? target_.shared_bytes : target_.portable_shared_bytes) - kReductionBytes;
    std::vector<StreamedConfig> configs;
    for (StreamedConfig config : wanted) {
      config.stages = std::min(config.stages, pieces_each(config.warps));
      while (config.stages > 1 && shared_bytes(rows, config) > room) --config.stages;
      if (std::ranges::count(configs, config.name(), &StreamedConfig::name) == 0) configs.push_back(config);
    }
    return configs;
  }

  std::string weights_text(KernelBuilder& builder) const {
    const auto pointer = [&](NodeId node) { return builder.pointer(lowering_.storage.at(node), Access::kRead, 16); };
    const auto factors = [&](size_t input) {
      if (packed_ != nullptr && input < weights_.inputs.size())
        return pointer(strided_source(graph_, weights_.inputs[input]).node);
      return fmt::format("static_cast<const {}*>(nullptr)",
                         info(factor_type(graph_, node_of(contraction_.b), input)).kernel_type);
    };
    const std::vector<std::string> arguments = {pointer(holder_), factors(1), factors(2)};
    return fmt::format("streamed_weights<Config>({})", join(arguments));
  }

  std::string piece_reader(KernelBuilder& builder) const {
    if (!target_.has_wgmma) return "CopiedPieces{}";
    const int element_bytes = byte_size(graph_[holder_].dtype);
    const int64_t width = depth_ * bits_ / 8 / element_bytes;
    return fmt::format("BoxedPieces{{{}}}", builder.tensor_map({.buffer = lowering_.storage.at(holder_),
                                                                .start = 0,
                                                                .sizes = {width, outputs_, 1},
                                                                .strides = {width, width},
                                                                .box = {kPieceBytes / element_bytes, 16, 1},
                                                                .swizzle_bytes = kPieceBytes}));
  }

  void write_staging(KernelBuilder& builder, int rows, int threads) const {
    const NodeId operand = staged_operand(graph_, group_);
    const int lanes = 16 / row_element_bytes();
    const int64_t packs = depth_ / lanes;
    TileWriter tile(builder, {.chunks = rounded_up(rows * packs, threads), .lanes = lanes});
    const Expr count = contraction_.rows * packs;
    const Expr pack = tile.declare(
        "pack", DType::kI64, fmt::format("min_of(Index(threadIdx.x) + c * {}, {})", threads, builder.text(count - 1)),
        count, TileWriter::kByChunk);
    const Expr live = tile.declare("live", DType::kBool, fmt::format("Index(threadIdx.x) + c * {} == pack[c]", threads),
                                   2, TileWriter::kByChunk);
    const Expr position = pack * lanes + tile.lane();
    const std::string values = tile.lanes_of(tile.value(operand, unflatten(position, graph_[operand].shape), 1));
    tile.statement(fmt::format("store(staged + pack[c] * {}, {});", lanes, values), live, TileWriter::kByChunk);
    write_around_wait(builder.body(), tile, "gemm.wait();");
  }

  void add_launch(int rows, Expr condition, const Group* prologue) const {
    const std::string problem =
        fmt::format("streamed_gemm {} m={} n={} k={} bits={}", contraction_.element(), rows, outputs_, depth_, bits_);
    const StreamedConfig config = lowering_.tuning.choose(problem, candidates(rows));
    const int threads = config.warps * target_.warp_size;
    const int bytes = shared_bytes(rows, config);
    const NodeId operand = staged_operand(graph_, group_);
    KernelBuilder builder(lowering_, layer_of(graph_, group_));
    CodeWriter& out = builder.body();
    out.lines(local_config(contraction_.operands, {{"kOutputs", static_cast<int>(outputs_)},
                                                   {"kDepth", static_cast<int>(depth_)},
                                                   {"kRowElementBytes", row_element_bytes()},
                                                   {"kBits", bits_},
                                                   {"kCode", packed_ != nullptr ? static_cast<int>(packed_->code) : 0},
                                                   {"kGroup", group_size(weights_)},
                                                   {"kHasZeros", packed_ != nullptr && weights_.inputs.size() > 2},
                                                   {"kZero", packed_ != nullptr ? static_cast<int>(packed_->zero) : 0},
                                                   {"kRows", rows},
                                                   {"kBlocks", blocks()},
                                                   {"kWarps", config.warps},
                                                   {"kStages", config.stages},
                                                   {"kTogether", units_together(rows, config.warps)},
                                                   {"kLanes", contraction_.lanes()},
                                                   {"kIsStored", graph_[holder_].is<op::Weight>()},
                                                   {"kReadsAhead", target_.has_wgmma},
                                                   {"kSharedBytes", bytes}}));
    out.line("const auto weights = {};", weights_text(builder));
    const std::string rows_text = builder.int_parameter(contraction_.rows);
    const std::string pieces_text = piece_reader(builder);
    out.line("auto gemm = streamed_gemm<Config>({}, weights, {}, {});", rows_text, pieces_text, builder.next_weights());
    out.line("if (!gemm.start()) return;");
    out.open("");
    out.line("const auto staged = gemm.staged_rows<{}>();", info(graph_[operand].dtype).kernel_type);
    if (prologue != nullptr) {
      builder.redirect(lowering_.storage.at(dense_holder(graph_, operand)), "staged");
      write_rows_in_one_block(builder, *prologue, threads, rows, "gemm.wait();");
    } else {
      write_staging(builder, rows, threads);
    }
    out.close();
    std::string epilogue = epilogue_function(builder, group_, contraction_, contraction_.lanes());
    if (contraction_.bytes)
      epilogue = with_row_scales(builder, epilogue, contraction_.lanes(), node_of(contraction_.a));
    out.line("gemm.run({});", epilogue);
    builder.add_launch(
        {.family = fmt::format("streamed_gemm_{}x{}", rows, config.name()),
         .header = target_.has_wgmma ? "hopper_streamed_gemm.cuh" : "streamed_gemm.h",
         .threads = threads + (target_.has_wgmma ? target_.warp_size : 0),
         .blocks = blocks(),
         .condition = both(condition, less(0, contraction_.rows)),
         .shared_bytes = target_.has_wgmma && !is_brief(rows, config) ? target_.shared_bytes_apart(bytes) : bytes,
         .blocks_per_multiprocessor = 1,
         .flops = contraction_.flops(),
         .arithmetic = Arithmetic::kHalf,
         .problem = problem,
         .streams = weights_buffer(lowering_, holder_)});
  }

  const Lowering& lowering_;
  const Graph& graph_;
  const Target& target_;
  const Group& group_;
  Contraction contraction_;
  const Node& weights_;
  const op::Packed* packed_;
  NodeId holder_;
  int64_t outputs_;
  int64_t depth_;
  int bits_;
};

}  // namespace

int most_streamed_rows(const Lowering& lowering, const Group& group) {
  if (lowering.plan.target.warp_matrices != WarpMatrices::mma_sync) return 0;
  return StreamedProduct(lowering, group).most_rows();
}

int most_folded_rows(const Lowering& lowering, const Group& group) {
  return StreamedProduct(lowering, group).most_folded_rows();
}

NodeId staged_operand(const Graph& graph, const Group& group) {
  const NodeId rows = graph[group.anchor.value_or(0)].inputs[0];
  return graph[rows].is<op::Packed>() ? graph[rows].inputs[0] : rows;
}

void generate_streamed_gemm(const Lowering& lowering, const Group& group, const Group* prologue) {
  StreamedProduct(lowering, group).add_launches(prologue);
}

}  // namespace ingot
