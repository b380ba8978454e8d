#include <algorithm>

#include "codegen/kernels/attention/attention.h"
#include "codegen/kernels/attention/attention_problem.h"
#include "codegen/kernels/builder/config_text.h"
#include "codegen/kernels/operands/chunks.h"

namespace ingot {
namespace {

constexpr int kWarps = 4;

struct WarpAttentionConfig {
  int slabs;
  int keys;

  int queries() const { return kWarps * slabs * 16; }
  std::string name() const { return fmt::format("{}x{}", queries(), keys); }
  int shared_bytes(int head) const { return (queries() + 2 * keys) * head * 2; }
};

// The most promising first.
std::vector<WarpAttentionConfig> candidates(const AttentionProblem& problem, const Target& target) {
  // Two slabs use each fragment of keys twice, but need enough queries to fill the GPU.
  const bool fills_gpu = problem.queries > 64 &&
                         problem.all_heads * ((problem.queries + 127) / 128) >= int64_t{2} * target.multiprocessors;
  std::vector<WarpAttentionConfig> configs;
  for (const int slabs : {fills_gpu ? 2 : 1, fills_gpu ? 1 : 2}) {
    for (const int keys : {128, 64, 32}) {
      const WarpAttentionConfig config{slabs, keys};
      // Scores and output stay in registers, and a mask is loaded beside its scores.
      const int registers = slabs * (keys * (problem.masked ? 2 : 1) + problem.head) * 16 / target.warp_size;
      const int most_registers = problem.head > 128 ? 160 : 128;
      const bool fits =
          registers <= most_registers && config.shared_bytes(problem.head) <= target.portable_shared_bytes;
      const bool useful = keys == 64 || (keys == 32 ? problem.head > 64 : problem.keys > 64);
      if (fits && useful) configs.push_back(config);
    }
  }
  return configs;
}

}  // namespace

void generate_warp_attention(const Lowering& lowering, const Group& group) {
  const NodeId anchor = group.anchor.value_or(0);
  const Node& node = lowering.graph[anchor];
  const auto& options = *node.as<op::Attention>();
  const Shape& q = lowering.graph[node.inputs[0]].shape;
  const Shape& v = lowering.graph[node.inputs[2]].shape;
  const AttentionProblem problem = attention_problem(lowering, node, "warp_attention");
  const WarpAttentionConfig config = lowering.tuning.choose(problem.name, candidates(problem, lowering.plan.target));

  KernelBuilder builder(lowering, layer_of(lowering.graph, group));
  CodeWriter& out = builder.body();
  out.lines(local_config(node.dtype, {{"kHead", problem.head},
                                      {"kKeys", config.keys},
                                      {"kWarps", kWarps},
                                      {"kSlabs", config.slabs},
                                      {"kCausal", problem.causal},
                                      {"kMasked", problem.masked},
                                      {"kSpans", options.has_spans},
                                      {"kEmptyRowsAreZero", options.masked_rows_are_zero},
                                      {"kSharedBytes", config.shared_bytes(problem.head)}}));
  for (size_t i = 0; i < 3; ++i) {
    out.line(
        "const auto {} = {};", "qkv"[i],
        chunk_function(builder, node.inputs[i], {{"batch", i == 0 ? q[0] : v[0]}, {"head", i == 0 ? q[1] : v[1]}}));
  }
  declare_reads(builder, node);
  std::vector<std::string> sizes;
  for (const Expr& size : {q[1], floor_div(q[1], v[1]), q[2], v[2], v[3]}) sizes.push_back(builder.int_parameter(size));
  out.line("WarpAttention<Config>({{{}}}, float({})).run(q, k, v, reads, {});", join(sizes),
           builder.text(options.scale), builder.pointer(lowering.storage.at(anchor), Access::kWrite, 8));
  builder.add_launch({.family = "warp_attention_" + config.name(),
                      .header = "warp_attention.h",
                      .threads = kWarps * lowering.plan.target.warp_size,
                      .blocks = q[0] * q[1] * ceil_div(q[2], config.queries()),
                      .shared_bytes = config.shared_bytes(problem.head),
                      .blocks_per_multiprocessor = 1,
                      .flops = problem.flops,
                      .arithmetic = Arithmetic::kHalf,
                      .elements = problem.elements,
                      .problem = problem.name});
}

}  // namespace ingot
