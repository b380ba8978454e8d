#include <algorithm>

#include "codegen/kernels/attention/attention.h"
#include "codegen/kernels/attention/hopper_attention_config.h"
#include "codegen/kernels/maps/maps.h"
#include "codegen/kernels/operands/tensor_maps.h"

namespace ingot {
namespace {

// The most promising first. Scores, weights and output must fit in registers together.
std::vector<AttentionConfig> attention_candidates(const AttentionProblem& problem, bool is_tf32, const Target& target) {
  const int keys = problem.head <= 128 && problem.keys > 64 && !is_tf32 ? 128 : 64;
  const int row_bytes = problem.head * (is_tf32 ? 4 : 2);
  std::vector<AttentionConfig> configs = {{2, keys, 1},
                                          {1, keys, row_bytes <= 128 || (row_bytes <= 256 && keys == 64) ? 2 : 1}};
  const bool fills_gpu =
      problem.all_heads * ((problem.queries + 127) / 128) >= target.multiprocessors && problem.queries > 64;
  if (!fills_gpu) std::swap(configs[0], configs[1]);
  if (row_bytes <= 128 && !problem.masked) {
    const bool is_long = fills_gpu && problem.queries >= 1024;
    configs.insert(is_long ? configs.begin() : configs.end(), {3, keys, 1});
    // Small tiles leave out more of a short triangle, and three blocks hide each other's starts and ends.
    const bool is_short_triangle = fills_gpu && problem.causal && problem.keys <= 512;
    configs.insert(is_short_triangle ? configs.begin() : configs.end(), {1, 64, 3});
  }
  return configs;
}

// A decoding step has so few queries that a block for each head would leave most of the GPU idle.
constexpr int64_t kMostSplitQueries = 8;

std::optional<AttentionConfig> split_keys(const AttentionProblem& problem, int64_t least_keys, const Target& target) {
  constexpr int kKeys = 64;
  const int64_t steps = (least_keys + kKeys - 1) / kKeys;
  // Joining the parts costs as much as a few steps, and blocks that share a multiprocessor keep the next kernel out.
  constexpr int64_t kFewestSteps = 4;
  const int64_t heads = std::max<int64_t>(problem.all_heads, 1);
  const int64_t filling =
      std::max(target.multiprocessors / heads, std::min<int64_t>(3 * target.multiprocessors / (2 * heads), 3));
  const int64_t most = std::min({steps / kFewestSteps, int64_t{target.portable_cluster}, filling});
  if (problem.causal || problem.head > 128 || most < 2) return std::nullopt;
  const int64_t steps_each = (steps + most - 1) / most;
  return AttentionConfig{1, kKeys, 2, static_cast<int>((steps + steps_each - 1) / steps_each)};
}

// Copies tf32 values into the order that hopper_attention.cuh asks for.
argument::TensorMap transposed_values(const Lowering& lowering, NodeId values, int head, const std::string& layer) {
  const Shape& v = lowering.graph[values].shape;
  const StridedSource source = copyable_source(lowering.graph, values);
  const Shape shape = {v[0], v[1], v[3], round_up(v[2], 8)};
  const Index at = axis_variables(shape);
  const Expr key = floor_div(at[3], 8) * 8 + mod(at[3], 4) * 2 + mod(floor_div(at[3], 4), 2);
  const std::vector<Expr>& strides = source.layout.strides;
  const Expr offset =
      source.layout.start + at[0] * strides[0] + at[1] * strides[1] + key * strides[2] + at[2] * strides[3];
  const BufferId copy = lowering.plan.add_buffer({layer + "_values", Role::kTemporary, DType::kF32, shape});
  generate_strided_copy(lowering, lowering.storage.at(source.node), {{offset}, less(key, v[2])}, copy, layer);
  return {.buffer = copy,
          .start = 0,
          .sizes = {shape.rbegin(), shape.rend()},
          .strides = {shape[3], shape[3] * shape[2], shape[3] * shape[2] * shape[1]},
          .box = {32, head, 1, 1},
          .swizzle_bytes = 128,
          .rounds_to_tf32 = true};
}

class AttentionKernel {
 public:
  AttentionKernel(const Lowering& lowering, const Group& group)
      : lowering_(lowering),
        group_(group),
        node_(lowering.graph[group.anchor.value_or(0)]),
        options_(*node_.as<op::Attention>()),
        q_(lowering.graph[node_.inputs[0]].shape),
        v_(lowering.graph[node_.inputs[2]].shape),
        problem_(attention_problem(lowering, node_, "attention")) {}

  void add_launches() {
    const bool is_tf32 = node_.dtype == DType::kF32;
    if (is_tf32)
      values_ = transposed_values(lowering_, node_.inputs[2], problem_.head, layer_of(lowering_.graph, group_));
    const std::optional<AttentionConfig> split =
        is_tf32 ? std::nullopt : split_keys(problem_, v_[2].range().low, lowering_.plan.target);
    const Expr decoding = split ? at_least(kMostSplitQueries, q_[2]) : 0;
    if (split && decoding != 0) add_launch(*split, decoding, "");
    if (decoding == 1) return;
    std::vector<AttentionConfig> candidates = attention_candidates(problem_, is_tf32, lowering_.plan.target);
    if (const std::optional<AttentionConfig> thin = thinner(candidates[0]))
      candidates.insert(candidates.begin(), *thin);
    add_launch(lowering_.tuning.choose(problem_.name, candidates), negation(decoding), problem_.name);
  }

 private:
  // Only for one step of keys: with unused rows, the assembler does not overlap one step's products with the next
  // one's.
  std::optional<AttentionConfig> thinner(AttentionConfig config) const {
    const int most_keys = problem_.head <= 64 && node_.dtype != DType::kF32 ? 256 : config.keys;
    const int64_t keys = v_[2].range().high;
    if (config.groups > 1 || keys > most_keys || q_[2].range().high <= 8) return std::nullopt;
    config.keys = std::max(static_cast<int>(keys + 31) / 32 * 32, 64);
    config.is_thin = true;
    const bool has_room = (q_[0] * q_[1] * config.tiles(q_[2])).range().high <= lowering_.plan.target.multiprocessors;
    return has_room ? std::optional(config) : std::nullopt;
  }

  void add_launch(const AttentionConfig& config, Expr condition, const std::string& key) const {
    const int head = problem_.head;
    KernelBuilder builder(lowering_, layer_of(lowering_.graph, group_));
    std::vector<std::string> maps;
    for (size_t i = 0; i < 3; ++i)
      maps.push_back(i == 2 && values_
                         ? builder.tensor_map(*values_)
                         : head_map(builder, node_.inputs[i], head, i == 0 ? 64 * config.groups : config.keys));
    std::vector<std::string> sizes;
    for (const Expr& size : {q_[0], q_[1], floor_div(q_[1], v_[1]), q_[2], v_[2], v_[3]})
      sizes.push_back(builder.int_parameter(size));
    CodeWriter& out = builder.body();
    declare_reads(builder, node_);
    out.line("HopperAttention<Config>({{{}}}, float({})).run({{{}}}, reads, {});", join(sizes),
             builder.text(options_.scale), join(maps),
             builder.pointer(lowering_.storage.at(group_.anchor.value_or(0)), Access::kWrite, 8));
    KernelDescription kernel = hopper_attention_kernel(config,
                                                       {.problem = problem_,
                                                        .dtype = node_.dtype,
                                                        .key_size = q_[3],
                                                        .value_size = v_[3],
                                                        .has_spans = options_.has_spans,
                                                        .empty_rows_are_zero = options_.masked_rows_are_zero},
                                                       q_[0] * q_[1] * config.tiles(q_[2]), lowering_.plan.target);
    kernel.condition = condition;
    kernel.problem = key;
    builder.add_launch(kernel);
  }

  const Lowering& lowering_;
  const Group& group_;
  const Node& node_;
  const op::Attention& options_;
  const Shape& q_;
  const Shape& v_;
  AttentionProblem problem_;
  std::optional<argument::TensorMap> values_;
};

}  // namespace

void generate_hopper_attention(const Lowering& lowering, const Group& group) {
  AttentionKernel(lowering, group).add_launches();
}

}  // namespace ingot
