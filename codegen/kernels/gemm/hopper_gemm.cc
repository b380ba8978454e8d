#include "codegen/kernels/builder/config_text.h"
#include "codegen/kernels/gemm/gemm.h"
#include "codegen/kernels/gemm/hopper_gemm_config.h"
#include "codegen/kernels/operands/copied_tiles.h"

namespace ingot {
namespace {

std::string config_declaration(const Graph& graph, const Contraction& contraction, const GemmConfig& config) {
  return config_struct(contraction.operands,
                       {{"kTileM", config.tile_m},
                        {"kTileN", config.tile_n},
                        {"kRowsA", config.rows_a},
                        {"kGroups", config.groups},
                        {"kPingPong", config.ping_pong},
                        {"kStages", config.stages},
                        {"kSplitK", config.split_k},
                        {"kMulticast", config.multicast},
                        {"kLanes", contraction.lanes()},
                        {"kWeightsInB", graph[tile_holder(graph, contraction.b)].is<op::Weight>()},
                        {"kMovesRegisters", config.moves_registers()},
                        {"kSharedBytes", config.shared_bytes}});
}

// With split depth each tile has a cluster. Otherwise the resident clusters take tiles in turn.
Expr cluster_count(const Contraction& contraction, const GemmConfig& config, const Target& target) {
  const Expr tiles = contraction.tiles(config.tile_m * config.multicast, config.tile_n);
  if (config.split_k > 1) return tiles;
  return min(tiles, target.multiprocessors * config.blocks_per_multiprocessor() / config.multicast);
}

void add_launch(const Lowering& lowering, const Group& group, const Contraction& contraction, const GemmConfig& config,
                const std::string& problem, Expr condition) {
  KernelBuilder builder(lowering, layer_of(lowering.graph, group));
  const std::string a = tile_reader(builder, contraction.a, config.rows_a, kStepDepth);
  const std::string b = tile_reader(builder, contraction.b, config.tile_n / config.multicast, kStepDepth);
  CodeWriter& out = builder.body();
  out.line("const auto epilogue = {};", epilogue_function(builder, group, contraction, contraction.lanes()));
  std::vector<std::string> sizes;
  for (const Expr& size : {contraction.batches, contraction.rows, contraction.columns, contraction.steps})
    sizes.push_back(builder.int_parameter(size));
  out.line("HopperGemm<Config>({{{}}}).run({}, {}, epilogue);", join(sizes), a, b);
  builder.add_launch({.family = fmt::format("wgmma_{}_{}", contraction.kind, config.name()),
                      .header = "hopper_gemm.cuh",
                      .threads = config.threads(),
                      .blocks = cluster_count(contraction, config, lowering.plan.target) * config.cluster(),
                      .condition = condition,
                      .cluster = config.cluster(),
                      .shared_bytes = config.shared_bytes,
                      .blocks_per_multiprocessor = config.blocks_per_multiprocessor(),
                      .declarations = config_declaration(lowering.graph, contraction, config),
                      .flops = contraction.flops(),
                      .problem = problem});
}

}  // namespace

void generate_hopper_gemm(const Lowering& lowering, const Group& group) {
  const Contraction contraction = contraction_of(lowering.graph, group.anchor.value_or(0));
  for_each_gemm_launch(
      lowering, group, contraction, contraction.kind,
      [&](const GemmProblem& problem) { return gemm_candidates(problem, lowering.plan.target); },
      [&](const GemmConfig& config, const std::string& problem, Expr condition) {
        add_launch(lowering, group, contraction, config, problem, condition);
      });
}

}  // namespace ingot
