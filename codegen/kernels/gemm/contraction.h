// One description of matrix products and convolutions, from which every tier makes its kernel. Three parts vary
// apart: how each operand is read (operands/), how tiles are scheduled (a tier's configuration), and the epilogue.
#pragma once

#include "codegen/kernels/builder/kernel_builder.h"
#include "codegen/kernels/operands/operand.h"
#include "codegen/kernels/tile/epilogue.h"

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
  // Set where runs of rows each have their own matrix of b: where each run ends, and how many there are.
  std::optional<NodeId> ends = {};
  int64_t groups = 1;
  // Set where both operands are packed in codes that tensor cores take as they are.
  std::optional<DType> bytes = {};

  // What the tensor cores are given.
  DType element() const { return bytes.value_or(operands); }
  Expr tap_depth() const { return floor_div(depth, taps); }
  // A step lies within one tap.
  Expr steps(int step_depth) const { return taps * ceil_div(tap_depth(), step_depth); }

  // For groups, the most that they could make.
  Expr tiles(int tile_rows, int tile_columns) const {
    if (ends) return min(floor_div(rows, tile_rows) + groups, rows) * ceil_div(columns, tile_columns);
    return batches * ceil_div(rows, tile_rows) * ceil_div(columns, tile_columns);
  }
  Expr flops() const { return 2 * batches * rows * columns * depth; }
  // The columns that one call of a tensor-core kernel's epilogue takes.
  int lanes() const { return provably_divisible(columns, 8) ? 8 : 1; }
  EpilogueResults results(int sums) const { return {batches, rows, columns, sums, batches_share_rows}; }
};

// Of a Matmul, a GroupedMatmul or a Conv.
Contraction contraction_of(const Graph& graph, NodeId id);

// What a product needs in memory, in the order of its inputs. `holder` gives that for an operand that is not packed.
std::vector<NodeId> product_holders(const Graph& graph, NodeId id, NodeId (*holder)(const Graph&, NodeId) = nullptr);

// The holder's buffer, if it is a stored weight.
std::optional<BufferId> weights_buffer(const Lowering& lowering, NodeId holder);

// Where a grouped kernel reads the ends of its runs of rows, and nullptr for any other.
std::string ends_pointer(KernelBuilder& builder, const Contraction& contraction);

// The first argument of a grouped kernel's `run`, with its comma; nothing for any other.
std::string groups_argument(KernelBuilder& builder, const Contraction& contraction);

// The lambda that finishes `sums` neighbouring results of the group's contraction.
std::string epilogue_function(KernelBuilder& builder, const Group& group, const Contraction& contraction, int sums);

}  // namespace ingot
