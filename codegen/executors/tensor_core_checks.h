// Reasons for declining that the Hopper and warp-level executors share.
#pragma once

#include <fmt/format.h>

#include "codegen/executors/executor.h"

namespace ingot {

using Reason = std::optional<std::string>;

inline Reason check_operand_type(const Graph& graph, NodeId id, bool tf32) {
  const DType operands = graph[graph[id].inputs[0]].dtype;
  if (is_half(operands) || (tf32 && operands == DType::kF32)) return std::nullopt;
  if (operands == DType::kF32) return "tensor cores would round f32; see --tf32 and --dtype";
  return fmt::format("tensor cores do not take {}", operands);
}

inline Reason check_row_length(Expr length, const char* what, int multiple = 8) {
  if (provably_divisible(length, multiple)) return std::nullopt;
  return fmt::format("{} {} is not a multiple of {}, so rows are not aligned to 16 bytes", what, length, multiple);
}

inline bool has_one_group(const Node& packed) { return packed.as<op::Packed>()->group == packed.shape.back(); }

inline Reason check_groups(const Node& operand, int multiple) {
  const auto* how = operand.as<op::Packed>();
  if (how == nullptr || has_one_group(operand) || how->group % multiple == 0) return std::nullopt;
  return fmt::format("its groups of {} are not a multiple of {}", how->group, multiple);
}

inline Reason check_attention_sizes(const Graph& graph, NodeId id) {
  const Shape& q = graph[graph[id].inputs[0]].shape;
  const Shape& v = graph[graph[id].inputs[2]].shape;
  for (const Expr& size : {q[3], v[3]}) {
    if (size.range().low < 8 || size.range().high > 256)
      return fmt::format("the head size {} is not within 8 to 256", size);
    if (Reason reason = check_row_length(size, "the head size")) return reason;
  }
  if (v[2] == 0) return "there are no keys";
  return std::nullopt;
}

inline Reason check_half_attention(const Graph& graph, NodeId id) {
  if (!is_half(graph[id].dtype)) return fmt::format("it takes f16 or bf16, not {}; see --dtype", graph[id].dtype);
  return check_attention_sizes(graph, id);
}

}  // namespace ingot
