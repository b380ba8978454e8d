// What the attention templates share.
#pragma once

#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {

struct AttentionProblem {
  int64_t all_heads, queries, keys;
  int head;  // Rounded up to 32 or a multiple of 64.
  bool causal, masked;
  std::string name;  // As a tuning file has it.
  Expr flops;
};

AttentionProblem attention_problem(const Lowering& lowering, const Node& node, std::string_view family);

// A lambda from (batch, head, query, key) to what the mask adds to that score.
std::string bias_function(KernelBuilder& builder, const Node& node);

}  // namespace ingot
