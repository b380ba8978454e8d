// What the plain and the paged launches of hopper_attention.cuh share.
#pragma once

#include "codegen/kernels/attention/attention_problem.h"

namespace ingot {

struct AttentionConfig {
  int groups;
  int keys;
  int blocks_per_multiprocessor;
  int split = 1;
  // Two blocks share 64 queries, for a problem too small to fill the GPU.
  bool is_thin = false;

  std::string name() const {
    return fmt::format("{}x{}_by{}{}", is_thin ? 32 : 64 * groups, keys, blocks_per_multiprocessor,
                       split > 1 ? fmt::format("_split{}", split) : "");
  }
  Expr tiles(Expr queries) const {
    return ceil_div(queries, 64 * groups) + (is_thin ? floor_div(queries + 55, 64) : 0);
  }
  bool moves_registers() const { return groups > 1; }
  int threads() const { return 128 * groups + (moves_registers() ? 128 : 32); }
};

struct AttentionForm {
  AttentionProblem problem;
  DType dtype;
  Expr key_size;
  Expr value_size;
  bool has_spans;
  bool empty_rows_are_zero;
};

KernelDescription hopper_attention_kernel(const AttentionConfig& config, const AttentionForm& form, Expr tiles,
                                          const Target& target);

// A map over an operand's [head size, tokens, heads, batches].
std::string head_map(KernelBuilder& builder, NodeId operand, int head, int box_rows);

}  // namespace ingot
