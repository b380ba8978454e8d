#include "codegen/executors/lower.h"

#include "codegen/executors/assemble.h"
#include "codegen/executors/buffers.h"
#include "codegen/executors/few_rows.h"
#include "codegen/executors/fold_scatters.h"
#include "codegen/executors/hand_moments.h"
#include "codegen/executors/regions.h"
#include "codegen/executors/round_inputs.h"
#include "codegen/executors/rounding.h"
#include "codegen/executors/size_limits.h"
#include "codegen/graph/math/recurrence.h"
#include "codegen/graph/rewrite.h"
#include "codegen/kernels/builder/kernel_builder.h"
#include "codegen/kernels/gemm/streamed_gemm.h"
#include "codegen/kernels/maps/maps.h"
#include "codegen/kernels/rows/columns.h"
#include "codegen/kernels/rows/rows.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

struct Offer {
  const Executor* taker = nullptr;
  std::vector<std::string> declined;
};

Offer offer(const Executors& executors, const Graph& graph, NodeId id, const Target& target) {
  Offer result;
  for (const Executor* executor : executors) {
    if (!executor->handles(graph[id]) || !executor->suits(graph, graph[id])) continue;
    const std::optional<std::string> reason = executor->check(graph, id, target);
    if (!reason) return {executor, result.declined};
    result.declined.push_back(executor->name() + ": " + *reason);
  }
  return result;
}

std::string summary(const Node& node) {
  return fmt::format("{} {}", split(describe(node.op), ' ')[0], describe_type(node.dtype, node.shape));
}

bool is_heavy_for(const Target& target, const Graph& graph, const Node& node) {
  constexpr double kHeavyProducts = 5e8;
  if (target.warp_matrices == WarpMatrices::none || !node.is<op::Matmul, op::GroupedMatmul, op::Attention>())
    return false;
  const Shape& right = graph[node.inputs[1]].shape;
  const auto example = [&](Expr size) { return static_cast<double>(example_value(size, graph.sizes)); };
  return example(element_count(node.shape)) * example(is_product(node) ? right.back() : 2 * right[2]) >= kHeavyProducts;
}

Graph decompose_unclaimed(const Graph& graph, const Executors& executors, Plan& plan) {
  return Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
    const Node& node = graph[id];
    if (!node.is<op::Softmax, op::Attention, op::Conv, op::Recurrence>()) return std::nullopt;
    const Value copy = rewriter.kept(id);
    const Offer result = offer(executors, rewriter.target(), copy.id, plan.target);
    if (result.taker != nullptr) return copy;
    if (!result.declined.empty())
      plan.decisions.push_back(
          {node.origin.layer, summary(node), "decomposed", result.declined, is_heavy_for(plan.target, graph, node)});
    if (node.is<op::Attention>() && plan.target.warp_matrices == WarpMatrices::none) return decompose(copy, true);
    return node.is<op::Recurrence>() ? recurrence_by_steps(copy) : decompose(copy);
  });
}

Claims find_claims(const Graph& graph, const Executors& executors, const Target& target) {
  Claims claims;
  const std::vector<bool> live = graph.live_nodes();
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (const Executor* taker = live[id] ? offer(executors, graph, id, target).taker : nullptr) claims[id] = taker;
  }
  return claims;
}

void lower_generated(const Lowering& lowering, const Group& group) {
  const bool has_columns = reduces_down_columns(lowering, group);
  (has_columns ? generate_columns : (group.width ? generate_rows : generate_pointwise))(lowering, group);
  const Node& last = lowering.graph[group.members.back()];
  lowering.plan.decisions.push_back({layer_of(lowering.graph, group),
                                     fmt::format("{} {}", has_columns ? "columns" : (group.width ? "rows" : "map"),
                                                 describe_type(last.dtype, last.shape)),
                                     "fuser"});
}

Expr has_more_rows(const Graph& graph, const Group& product, int rows) {
  return rows == 0 ? 1 : less(rows, graph[product.anchor.value_or(0)].shape.end()[-2]);
}

void lower_where(const Lowering& lowering, Expr condition, const std::function<void()>& add_launches) {
  if (condition == 1) return add_launches();
  if (condition == 0) return;
  std::vector<Launch>& launches = lowering.plan.launches;
  const size_t first = launches.size();
  lowering.launches.separate();
  add_launches();
  lowering.launches.separate();
  for (size_t i = first; i < launches.size(); ++i) launches[i].condition = both(launches[i].condition, condition);
}

}  // namespace

Plan lower(const Graph& source, const Target& target, Tuning& tuning, const LowerOptions& options) {
  Executors executors = options.user_executors;
  for (const Executors& family : {hopper_executors(options.tf32), warp_executors(options.tf32), portable_executors()})
    executors.insert(executors.end(), family.begin(), family.end());
  Plan plan{.target = target};
  Graph graph = decompose_unclaimed(target.has_wgmma ? round_inputs(source) : source, executors, plan);
  graph = assemble_concats(graph, choose_realized(graph, find_claims(graph, executors, target), options.fuse, {}));
  separate_roots(graph);
  plan.sizes = graph.sizes;
  plan.counted_axes = graph.counted_axes;
  plan.requirements = size_limits(graph);
  plan.requirements.insert(plan.requirements.end(), graph.requirements.begin(), graph.requirements.end());

  const Claims claims = find_claims(graph, executors, target);
  const Fusion fusion = fuse_into_groups(graph, claims, target, options.fuse);
  const Placement placement = assign_buffers(graph, fusion, plan);
  GeneratedLaunches launches(plan, options.fuse);
  Lowering lowering{graph, placement.storage, plan, tuning, launches, find_unrounded(graph, fusion, placement.storage)};
  std::set<size_t> replaced = options.fuse ? hand_moments(lowering, claims, fusion) : std::set<size_t>{};
  if (options.fuse) fold_scatters(lowering, claims, fusion, replaced);
  RegionWriter regions(lowering, placement);
  int folded = 0;
  for (size_t position = 0; position < fusion.groups.size(); ++position) {
    const Group& group = fusion.groups[position];
    const Group* prologue = folded > 0 ? &fusion.groups[position - 1] : nullptr;
    folded = options.fuse ? folded_rows(lowering, claims, fusion, position + 1) : 0;
    if (group.anchor && graph[*group.anchor].is<op::Close>()) {
      regions.close(graph[*group.anchor].as<op::Close>()->region);
      continue;
    }
    regions.enter(group.region);
    if (replaced.contains(position)) continue;
    if (!group.anchor) {
      lower_where(lowering, folded > 0 ? has_more_rows(graph, fusion.groups[position + 1], folded) : 1,
                  [&] { lower_generated(lowering, group); });
      continue;
    }
    const Executor& executor = *claims.at(*group.anchor);
    const Expr is_tiled = has_more_rows(graph, group, streamed_rows(lowering, claims, fusion, position));
    if (is_tiled != 1) generate_streamed_gemm(lowering, group, prologue);
    if (group.count != 0) lower_where(lowering, is_tiled, [&] { executor.lower(lowering, group); });
    plan.decisions.push_back(
        {layer_of(graph, group), summary(graph[*group.anchor]), is_tiled == 0 ? "streamed_gemm" : executor.name(),
         offer(executors, graph, *group.anchor, target).declined,
         executor.name().starts_with("portable") && is_heavy_for(target, graph, graph[*group.anchor])});
  }
  regions.commit(0);
  link_streamed_weights(plan);
  plan_memory(plan);
  verify(plan);
  return plan;
}

}  // namespace ingot
