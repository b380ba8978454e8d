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
  AttentionProblem problem{
      .all_heads = lowering.example(q[0] * q[1]),
      .queries = lowering.example(q[2]),
      .keys = std::min<int64_t>(v[2].range().high, 1 << 20),
      .head = padded_head(widest),
      .causal = options.causal,
      .masked = has_mask(node) || !plain_scale,
      .elements = options.has_spans
                      ? 0
                      : q[0] * max(q[1] * q[2], v[1] * v[2]) * max(max(q[3], v[3]), has_mask(node) ? v[2] : 0),
      .flops = (options.has_spans ? 0 : (options.causal ? 1 : 2)) * q[0] * q[1] * q[2] * v[2] * (q[3] + v[3])};
  problem.name = fmt::format("{} {} heads={} queries={} keys={} size={}{}{}", family, node.dtype, problem.all_heads,
                             problem.queries, lowering.example(v[2]), problem.head, problem.causal ? " causal" : "",
                             problem.masked ? " masked" : "");
  return problem;
}

void declare_reads(KernelBuilder& builder, const Node& node) {
  const auto& options = *node.as<op::Attention>();
  const Shape& q = builder.lowering().graph[node.inputs[0]].shape;
  const std::vector<LambdaVariable> row = {{"batch", q[0]}, {"head", q[1]}, {"query", q[2]}};
  std::vector<LambdaVariable> score = row;
  score.push_back({"key", builder.lowering().graph[node.inputs[1]].shape[2]});
  const auto same = [](const Index& at) { return at; };
  const auto as_bias = [](const TileWriter::Operand& element) {
    return element.type == DType::kBool ? element.text + " ? 0.0F : -INFINITY" : "float(" + element.text + ")";
  };
  CodeWriter& out = builder.body();
  out.line("const auto bias = {};", has_mask(node) ? element_function(builder, node.inputs[3], score, same, as_bias)
                                                   : "[](int, int, int, int) { return 0.0F; }");
  for (const auto& [name, input] : {std::pair("first", 4), std::pair("end", 5)})
    out.line("const auto {} = {};", name,
             options.has_spans ? element_function(builder, node.inputs[input], row, same)
                               : "[](int, int, int) { return 0; }");
  out.line("const auto slot = {};", options.has_slots ? element_function(builder, node.inputs.back(), {row[0]}, same)
                                                      : "[](int batch) { return batch; }");
  out.line("const auto reads = attention_reads(bias, first, end, slot);");
}

}  // namespace ingot
