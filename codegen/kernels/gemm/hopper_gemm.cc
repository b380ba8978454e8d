#include "codegen/kernels/builder/config_text.h"
#include "codegen/kernels/gemm/gemm.h"
#include "codegen/kernels/gemm/hopper_gemm_config.h"
#include "codegen/kernels/gemm/sharing_epilogue.h"
#include "codegen/kernels/maps/elements.h"
#include "codegen/kernels/operands/copied_tiles.h"
#include "codegen/kernels/operands/packed_rows.h"

namespace ingot {
namespace {

// A longer product leaves the next one time to fetch its own weights.
constexpr int kMostStepsToReadAhead = 10;

bool shifts_rows(const GemmConfig& config, Expr rows) {
  return config.rows_a >= config.tile_m && rows.range().high > config.tile_m &&
         !provably_divisible(rows, config.tile_m * config.multicast);
}

// Zero unless a block takes one narrow tile, in a few steps.
int unrolled_steps(const GemmConfig& config, Expr steps) {
  constexpr int kMostUnrolled = 24;
  const int64_t each = ceil_div(steps, config.split_k).constant().value_or(0);
  const bool is_narrow = config.tile_m * config.tile_n < 64 * 128;
  return config.takes_one_tile && is_narrow && each * config.shared_taps <= kMostUnrolled ? static_cast<int>(each) : 0;
}

// The next kernel's first loads hold up this one's, so it starts later the more this one has to load after its wait.
int next_starts_at(const GemmConfig& config, int unrolled) {
  if (unrolled == 0 || !config.keeps_apart) return 0;
  const int rows =
      unrolled * config.rows_a + std::max(unrolled - config.stages, 0) * config.shared_taps * config.tile_n;
  if (rows * 128 <= 48 << 10 && config.split_k <= 2) return -1;
  return rows * 128 <= 140 << 10 ? 0 : 1;
}

class HopperContraction {
 public:
  HopperContraction(const Lowering& lowering, const Group& group)
      : lowering_(lowering),
        group_(group),
        contraction_(contraction_of(lowering.graph, group.anchor.value_or(0))),
        windows_(std::get_if<operand::Windows>(&contraction_.a)),
        element_(contraction_.element()),
        slice_depth_(32 / byte_size(element_)),
        slices_(count_slices()),
        way_apart_(next_way_apart(lowering.plan)) {}

  void add_launches() const {
    const std::string family = fmt::format("{}{}", element_ == DType::kF32 ? "wgmma_tf32_" : "", contraction_.kind);
    for_each_gemm_launch(
        lowering_, group_, contraction_, family, slices_ * slice_depth_,
        [&](const GemmProblem& problem) {
          return gemm_candidates(problem, window_facts(), summing(), lowering_.plan.target);
        },
        [&](const GemmConfig& config, const std::string& problem, Expr condition) {
          add_launch(config, problem, condition);
        });
  }

 private:
  Summing summing() const {
    if (!is_float(contraction_.operands)) return Summing::kExactIntegers;
    return element_ == DType::kF8E4M3 ? Summing::kPromoted : Summing::kPlain;
  }

  // A tap's channels are spread evenly over as few steps as hold them.
  int count_slices() const {
    constexpr int kMostSlices = 4;
    if (windows_ == nullptr) return kMostSlices;
    const Expr slices = ceil_div(contraction_.tap_depth(), slice_depth_);
    return static_cast<int>(lowering_.example(ceil_div(slices, ceil_div(slices, kMostSlices))));
  }

  int lanes(const GemmConfig& config) const { return config.is_windowed ? 8 : contraction_.lanes(); }

  int tap_rows() const { return windows_ != nullptr ? static_cast<int>(windows_->geometry.dilation.back()) : 0; }

  std::optional<WindowFacts> window_facts() const {
    constexpr int64_t kLargestHalo = 64;
    if (windows_ == nullptr) return std::nullopt;
    const int64_t taps = lowering_.example(windows_->taps.back());
    const int64_t halo = (taps - 1) * tap_rows();
    if (windows_->geometry.stride.back() != 1 || halo > kLargestHalo) return WindowFacts{slices_};
    const int64_t width = std::max<int64_t>(lowering_.example(windows_->positions.back()), 1);
    return WindowFacts{slices_, static_cast<int>(taps), static_cast<int>(halo),
                       static_cast<double>(halo) / static_cast<double>(width),
                       lowering_.example(contraction_.tap_depth()) % slice_depth_ != 0};
  }

  std::string config_declaration(const GemmConfig& config, Expr rows, int unrolled, const EpilogueText& finish) const {
    const Graph& graph = lowering_.graph;
    return config_struct(element_, {{"kTileM", config.tile_m},
                                    {"kTileN", config.tile_n},
                                    {"kSlices", slices_},
                                    {"kTaps", config.shared_taps},
                                    {"kTapRows", config.shared_taps > 1 ? tap_rows() : 0},
                                    {"kRowsA", config.rows_a},
                                    {"kShiftsRows", shifts_rows(config, rows)},
                                    {"kGroups", config.groups},
                                    {"kPingPong", config.ping_pong},
                                    {"kStages", config.stages},
                                    {"kOneTile", config.takes_one_tile},
                                    {"kUnrolledSteps", unrolled},
                                    {"kSplitK", config.split_k},
                                    {"kMostParts", config.most_parts},
                                    {"kMulticast", config.multicast},
                                    {"kKeepsIntegers", summing() == Summing::kExactIntegers},
                                    {"kBandRows", config.band_rows},
                                    {"kLanes", lanes(config)},
                                    {"kWindowed", config.is_windowed},
                                    {"kFetchedBytes", finish.fetched_bytes},
                                    {"kColumnsEarly", config.takes_one_tile && finish.columns_are_weights},
                                    {"kWeightsInB", graph[tile_holder(graph, contraction_.b)].is<op::Weight>()},
                                    {"kSmallB", config.has_small_b},
                                    {"kNextStartsAt", next_starts_at(config, unrolled)},
                                    {"kMovesRegisters", config.moves_registers()},
                                    {"kSharedBytes", config.shared_bytes}});
  }

  EpilogueText epilogue(KernelBuilder& builder, const GemmConfig& config) const {
    constexpr int kScalesAndResidual = 64;
    if (config.is_windowed) return {windowed_epilogue(builder), kScalesAndResidual};
    if (can_share_epilogue(contraction_)) return sharing_epilogue(builder, group_, contraction_);
    return {fmt::format("sharing_nothing({})", whole_epilogue(builder)), kScalesAndResidual};
  }

  std::string windowed_epilogue(KernelBuilder& builder) const {
    std::vector<std::string> arguments = {whole_epilogue(builder)};
    const std::set<std::string> tensors = builder.hoping_for_alignment(
        [&] { arguments.push_back(window_epilogue_function(builder, group_, contraction_.results(8))); });
    arguments.insert(arguments.end(), tensors.begin(), tensors.end());
    return fmt::format("windowed_epilogue({})", join(arguments));
  }

  std::string whole_epilogue(KernelBuilder& builder) const {
    std::string plain = epilogue_function(builder, group_, contraction_, contraction_.lanes());
    if (!contraction_.bytes) return plain;
    if (summing() == Summing::kExactIntegers) return fmt::format("on_integers<{}>({})", contraction_.lanes(), plain);
    const NodeId scales = dense_holder(lowering_.graph, lowering_.graph[node_of(contraction_.b)].inputs[1]);
    const std::string of_columns = builder.pointer(lowering_.storage.at(scales), Access::kRead, 16);
    const std::string columns = builder.int_parameter(contraction_.columns);
    return fmt::format("with_column_scales<{}>({}, {}, {})", contraction_.lanes(),
                       with_row_scales(builder, plain, contraction_.lanes(), node_of(contraction_.a)), of_columns,
                       columns);
  }

  // Unless the grid covers every tile, the resident clusters take them in turn.
  Expr cluster_count(const Contraction& tiled, const GemmConfig& config) const {
    const Expr tiles = tiled.tiles(config.tile_m * config.multicast, config.tile_n);
    if (config.takes_one_tile) return tiles;
    return min(tiles * config.most_parts,
               lowering_.plan.target.multiprocessors * config.blocks_per_multiprocessor() / config.multicast);
  }

  std::string partial_sums(KernelBuilder& builder, const GemmConfig& config, Expr condition) const {
    const std::string layer = layer_of(lowering_.graph, group_);
    const int blocks = lowering_.plan.target.multiprocessors;
    const BufferId counters =
        add_zeros(lowering_, layer + "_counters", DType::kI32, condition * blocks * 4 * config.groups, layer);
    const BufferId sums = lowering_.plan.add_buffer(
        {layer + "_parts", Role::kTemporary, DType::kF32, {condition * blocks, config.tile_m, config.tile_n}});
    return fmt::format("PartialSums{{{}, {}}}", builder.pointer(sums, Access::kWrite, 16),
                       builder.pointer(counters, Access::kReadWrite));
  }

  Spreading spreading(const GemmConfig& config, bool streams) const {
    if (!config.shares_multiprocessor) return Spreading::kAsItComes;
    return config.keeps_apart && streams ? way_apart_ : Spreading::kLeavesRoom;
  }

  void add_launch(const GemmConfig& config, const std::string& problem, Expr condition) const {
    const int depth = slices_ * slice_depth_;
    Contraction tiled = contraction_;
    std::vector<Expr> lines;
    if (config.shared_taps > 1) {
      const Expr kept = windows_->positions.back();
      lines = {kept + (config.shared_taps - 1) * tap_rows(), kept};
      tiled.rows =
          lowering_.graph[windows_->node].shape[0] * element_count(without_last(windows_->positions, 1)) * lines[0];
    }
    const Expr steps = floor_div(tiled.steps(depth), config.shared_taps);
    const int unrolled = summing() == Summing::kPromoted ? 0 : unrolled_steps(config, steps);
    std::vector<Expr> sizes = {tiled.batches, tiled.rows, tiled.columns, steps};
    sizes.insert(sizes.end(), lines.begin(), lines.end());

    KernelBuilder builder(lowering_, layer_of(lowering_.graph, group_));
    if (config.takes_one_tile) builder.keep_loads_in_place();
    const std::string a =
        tile_reader(builder, contraction_.a, {config.rows_a, depth, config.shared_taps, {}, config.is_windowed});
    const std::string b = tile_reader(builder, contraction_.b,
                                      {config.tile_n, depth, config.shared_taps, {{lanes(config), config.multicast}}});
    const std::optional<BufferId> streams = weights_buffer(lowering_, tile_holder(lowering_.graph, contraction_.b));
    const EpilogueText finish = epilogue(builder, config);
    CodeWriter& out = builder.body();
    out.line("const auto epilogue = {};", finish.text);
    const std::string size_list = join(sizes, ", ", [&](Expr size) { return builder.int_parameter(size); });
    const bool reads_ahead = streams && unrolled > 0 && unrolled <= kMostStepsToReadAhead;
    out.line("HopperGemm<Config>({{{}}}{}).run({}, {}, epilogue{});", size_list,
             reads_ahead ? ", " + builder.next_weights() : "", a, b,
             config.most_parts > 1 ? ", " + partial_sums(builder, config, condition) : "");
    builder.add_launch(
        {.family = fmt::format("wgmma_{}_{}", contraction_.kind, config.name()),
         .header = "hopper_gemm.cuh",
         .threads = config.threads(),
         .blocks = cluster_count(tiled, config) * config.cluster(),
         .condition = condition,
         .cluster = config.cluster(),
         .shared_bytes = config.shared_bytes,
         .blocks_per_multiprocessor = config.blocks_per_multiprocessor(),
         .declarations = wgmma_widths({config.tile_n}) + config_declaration(config, tiled.rows, unrolled, finish),
         .flops = contraction_.flops(),
         .arithmetic = tensor_arithmetic(element_),
         .problem = problem,
         .streams = streams,
         .spreading = spreading(config, streams.has_value())});
  }

  const Lowering& lowering_;
  const Group& group_;
  Contraction contraction_;
  const operand::Windows* windows_;
  DType element_;
  int slice_depth_;
  int slices_;
  Spreading way_apart_;
};

}  // namespace

void generate_hopper_gemm(const Lowering& lowering, const Group& group) {
  HopperContraction(lowering, group).add_launches();
}

}  // namespace ingot
