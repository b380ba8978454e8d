#include "codegen/kernels/attention/attention_problem.h"

#include <algorithm>

namespace ingot {

AttentionProblem attention_problem(const Lowering& lowering, const Node& node, std::string_view family) {
  const auto& options = *node.as<op::Attention>();
  const Shape& q = lowering.graph[node.inputs[0]].shape;
  const Shape& v = lowering.graph[node.inputs[2]].shape;
  const int64_t widest = std::max(q[3].range().high, v[3].range().high);
  // The unmasked path scales after it has taken the maximum, which needs a positive scale.
  const Atom* scale = options.scale.atom();
  const bool plain_scale = scale != nullptr && scale->kind == AtomKind::kRealConstant && scale->real > 0;
  AttentionProblem problem{.all_heads = lowering.example(q[0] * q[1]),
                           .queries = lowering.example(q[2]),
                           .keys = std::min<int64_t>(v[2].range().high, 1 << 20),
                           .head = widest <= 32 ? 32 : static_cast<int>((widest + 63) / 64 * 64),
                           .causal = options.causal,
                           .masked = node.inputs.size() == 4 || !plain_scale,
                           .flops = (options.causal ? 1 : 2) * q[0] * q[1] * q[2] * v[2] * (q[3] + v[3])};
  problem.name = fmt::format("{} {} heads={} queries={} keys={} size={}{}{}", family, node.dtype, problem.all_heads,
                             problem.queries, lowering.example(v[2]), problem.head, problem.causal ? " causal" : "",
                             problem.masked ? " masked" : "");
  return problem;
}

std::string bias_function(KernelBuilder& builder, const Node& node) {
  if (node.inputs.size() < 4) return "[](int, int, int, int) { return 0.0F; }";
  const Shape& shape = builder.lowering().graph[node.inputs[3]].shape;
  return element_function(
      builder, node.inputs[3], {{"batch", shape[0]}, {"head", shape[1]}, {"query", shape[2]}, {"key", shape[3]}},
      [](const Index& at) { return at; },
      [](const TileWriter::Operand& element) {
        return element.type == DType::kBool ? element.text + " ? 0.0F : -INFINITY" : "float(" + element.text + ")";
      });
}

}  // namespace ingot
