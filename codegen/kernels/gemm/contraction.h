// One description of matrix products and convolutions, from which every tier makes its kernel. Three parts vary
// apart: how each operand is read (operands/), how tiles are scheduled (a tier's configuration), and the epilogue.
#pragma once

#include "codegen/kernels/builder/kernel_builder.h"
#include "codegen/kernels/operands/operand.h"

namespace ingot {

// result[batch, row, column] is the sum over the depth of a[batch, row, :] * b[batch, column, :].
struct Contraction {
  std::string_view kind;  // "gemm" or "conv"
  DType operands;
  ContractionOperand a, b;
  Expr batches, rows, columns, depth;
  Expr taps = 1;
  // A convolution's batches are its groups, and lie side by side in each row of the result.
  bool batches_share_rows = false;

  Expr tap_depth() const { return floor_div(depth, taps); }
  // A step lies within one tap.
  Expr steps(int step_depth) const { return taps * ceil_div(tap_depth(), step_depth); }

  Expr tiles(int tile_rows, int tile_columns) const {
    return batches * ceil_div(rows, tile_rows) * ceil_div(columns, tile_columns);
  }
  Expr flops() const { return 2 * batches * rows * columns * depth; }
  // The columns that one call of a tensor-core kernel's epilogue takes.
  int lanes() const { return provably_divisible(columns, 8) ? 8 : 1; }
};

// Of a Matmul or a Conv.
Contraction contraction_of(const Graph& graph, NodeId id);

// The lambda that finishes `sums` neighbouring results of the group's contraction.
std::string epilogue_function(KernelBuilder& builder, const Group& group, const Contraction& contraction, int sums);

}  // namespace ingot
