#include <algorithm>
#include <cmath>
#include <span>

#include "codegen/kernels/builder/config_text.h"
#include "codegen/kernels/gemm/gemm.h"
#include "codegen/kernels/gemm/gemm_problem.h"
#include "codegen/kernels/operands/chunks.h"
#include "codegen/kernels/operands/packed_rows.h"

namespace ingot {
namespace {

constexpr int kStepDepth = 64;

struct WarpGemmConfig {
  int tile_m, tile_n, row_bytes;
  int warps_m, warps_n, warps_k;
  int stages = 0;

  std::string name() const { return fmt::format("{}x{}x{}", tile_m, tile_n, row_bytes); }
  bool replaces(const WarpGemmConfig& other) const { return name() == other.name(); }
  int warps() const { return warps_m * warps_n * warps_k; }
  int stage_bytes() const { return (tile_m + tile_n) * row_bytes; }
  // The epilogue needs room for one slab of each warp. The kernel asserts that this is enough.
  int shared_bytes() const { return std::max(stages * stage_bytes(), warps_k * warps_m * 16 * (tile_n + 8) * 4); }
};

// Small tiles spread few rows over the whole GPU, and split the depth among their warps.
constexpr WarpGemmConfig kConfigs[] = {
    {16, 16, 256, 1, 1, 4},  {16, 32, 256, 1, 1, 4},   {32, 32, 256, 1, 1, 4},  {32, 64, 128, 1, 2, 2},
    {64, 32, 128, 2, 1, 2},  {64, 64, 128, 2, 2, 1},   {64, 128, 128, 2, 2, 1}, {128, 64, 128, 2, 2, 1},
    {128, 128, 64, 2, 2, 1}, {128, 128, 128, 2, 2, 1}, {256, 128, 64, 4, 2, 1},
};

// Plain multiply-adds need more warps to keep busy, and have more registers in operands.
constexpr WarpGemmConfig kExactConfigs[] = {
    {16, 16, 256, 1, 1, 4}, {16, 32, 256, 1, 1, 8},  {32, 32, 256, 1, 1, 8},  {64, 32, 256, 1, 1, 8},
    {64, 64, 128, 1, 2, 4}, {128, 32, 128, 2, 1, 2}, {128, 64, 128, 2, 2, 2}, {128, 128, 128, 2, 4, 1},
};

double rounded_up(int64_t a, int64_t b) { return std::ceil(static_cast<double>(a) / static_cast<double>(b)); }

// In cycles: the slowest of the tensor cores, shared memory, L2 and L2's latency.
double estimate(const GemmProblem& problem, const WarpGemmConfig& config, int64_t depth_bytes,
                const WarpMatrixRates& rates, const Target& target) {
  const double tiles = static_cast<double>(problem.batches) * rounded_up(problem.rows, config.tile_m) *
                       rounded_up(problem.columns, config.tile_n);
  const double tiles_each = std::ceil(tiles / target.multiprocessors);
  const auto fitting = static_cast<int>(target.shared_bytes / config.shared_bytes());
  const double side_by_side = std::clamp<double>(fitting, 1, std::min(tiles_each, 8.0 / config.warps()));

  const double area = config.tile_m * config.tile_n;
  const double multiply = area * config.row_bytes / 2 / rates.products_per_cycle;
  const double shared =
      config.row_bytes * (config.tile_m * (config.warps_n + 1) + config.tile_n * (config.warps_m + 1));
  const double rows_copied = std::min<double>(config.tile_m, static_cast<double>(problem.rows));
  const double copy = (rows_copied + config.tile_n) * config.row_bytes / rates.copied_bytes_per_cycle;
  const double step =
      std::max({std::max(multiply, shared / rates.shared_bytes_per_cycle) + rates.barrier / side_by_side, copy,
                rates.copy_latency / (config.stages - 1) / side_by_side});
  const double ends = (2 * rates.copy_latency + area * config.warps_k / 8) / side_by_side;
  return tiles_each * (rounded_up(depth_bytes, config.row_bytes) * step + ends);
}

// The most promising first.
std::vector<WarpGemmConfig> candidates(const GemmProblem& problem, DType operands, bool exact, const Target& target) {
  constexpr int64_t kMostStages = 8;
  constexpr int64_t kUsefulBytesInFlight = 64 << 10;
  const int64_t depth_bytes = problem.steps * kStepDepth * byte_size(operands);
  std::vector<WarpGemmConfig> configs;
  WarpMatrixRates rates = target.warp_rates;
  // The estimate counts products of two bytes of depth.
  if (exact) rates.products_per_cycle = 2 * rates.multiply_adds_per_cycle;
  for (WarpGemmConfig config : exact ? std::span<const WarpGemmConfig>(kExactConfigs) : kConfigs) {
    // Copies that pass through registers cannot run more than one step ahead.
    const int64_t wanted =
        !target.has_async_copies
            ? 2
            : std::min(std::clamp<int64_t>(kUsefulBytesInFlight / config.stage_bytes(), 4, kMostStages),
                       (depth_bytes + config.row_bytes - 1) / config.row_bytes + 1);
    config.stages = static_cast<int>(std::min(wanted, target.portable_shared_bytes / config.stage_bytes()));
    const bool fits = config.stages >= 2 && config.shared_bytes() <= target.portable_shared_bytes;
    if (fits && (config.tile_m == 16 || problem.most_rows > config.tile_m / 2)) configs.push_back(config);
  }
  std::ranges::stable_sort(
      configs, {}, [&](const WarpGemmConfig& config) { return estimate(problem, config, depth_bytes, rates, target); });
  return configs;
}

void add_launch(const Lowering& lowering, const Group& group, const Contraction& contraction, bool exact,
                const WarpGemmConfig& config, const std::string& problem, Expr condition) {
  KernelBuilder builder(lowering, layer_of(lowering.graph, group));
  CodeWriter& out = builder.body();
  out.lines(local_config(contraction.operands, {{"kTileM", config.tile_m},
                                                {"kTileN", config.tile_n},
                                                {"kRowBytes", config.row_bytes},
                                                {"kWarpsM", config.warps_m},
                                                {"kWarpsN", config.warps_n},
                                                {"kWarpsK", config.warps_k},
                                                {"kStages", config.stages},
                                                {"kLanes", contraction.lanes()},
                                                {"kSharedBytes", config.shared_bytes()}}));
  const auto reader = [&](const ContractionOperand& operand) {
    const Node& node = lowering.graph[node_of(operand)];
    return node.is<op::Packed>()
               ? packed_rows(builder, node_of(operand))
               : chunk_function(builder, node_of(operand), {{"batch", element_count(without_last(node.shape, 2))}});
  };
  out.line("const auto a = {};", reader(contraction.a));
  out.line("const auto b = {};", reader(contraction.b));
  out.line("const auto epilogue = {};", epilogue_function(builder, group, contraction, contraction.lanes()));
  const std::string groups = groups_argument(builder, contraction);
  out.line("WarpGemm<Config, Index{}>({}, {}, {}).run({}a, b, epilogue);", exact ? ", FmaTile" : "",
           builder.text(contraction.rows), builder.text(contraction.columns),
           builder.text(floor_div(contraction.depth, chunk_elements(contraction.operands))), groups);
  builder.add_launch({.family = (exact ? "fma_gemm_" : "warp_gemm_") + config.name(),
                      .header = "warp_gemm.h",
                      .threads = config.warps() * lowering.plan.target.warp_size,
                      .blocks = contraction.tiles(config.tile_m, config.tile_n),
                      .condition = condition,
                      .shared_bytes = config.shared_bytes(),
                      .blocks_per_multiprocessor = 1,
                      .flops = contraction.flops(),
                      .arithmetic = exact ? Arithmetic::kScalar : tensor_arithmetic(contraction.operands),
                      .problem = problem});
}

}  // namespace

void generate_warp_gemm(const Lowering& lowering, const Group& group, bool tf32) {
  const Contraction contraction = contraction_of(lowering.graph, group.anchor.value_or(0));
  const bool exact = contraction.operands == DType::kF32 && !tf32;
  const char* family = exact ? "fma_gemm" : (is_half(contraction.operands) ? "warp_gemm" : "tf32_gemm");
  for_each_gemm_launch(
      lowering, group, contraction, family, kStepDepth,
      [&](const GemmProblem& problem) {
        return candidates(problem, contraction.operands, exact, lowering.plan.target);
      },
      [&](const WarpGemmConfig& config, const std::string& problem, Expr condition) {
        add_launch(lowering, group, contraction, exact, config, problem, condition);
      });
}

}  // namespace ingot
