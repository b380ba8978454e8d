// What the attention templates share.
#pragma once

#include "codegen/kernels/tile/tile_writer.h"

namespace ingot {

struct AttentionProblem {
  int64_t all_heads, queries, keys;
  int head;  // Rounded up to 32 or a multiple of 64.
  bool causal, masked;
  std::string name;  // As a tuning file has it.
  // Both are 0 where the work depends on data.
  Expr elements;
  Expr flops;
};

// The width of the tiles that hold heads of this size.
inline int padded_head(int64_t size) { return size <= 32 ? 32 : static_cast<int>((size + 63) / 64 * 64); }

AttentionProblem attention_problem(const Lowering& lowering, const Node& node, std::string_view family);

// Declares `reads`; see attention_reads.h.
void declare_reads(KernelBuilder& builder, const Node& node);

}  // namespace ingot
