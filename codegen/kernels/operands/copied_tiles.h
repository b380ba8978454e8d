// A contraction's operands as the copy engine brings them. See runtime/shipped/kernels/hopper_operands.cuh.
#pragma once

#include "codegen/kernels/builder/kernel_builder.h"
#include "codegen/kernels/operands/operand.h"

namespace ingot {

// The node that must be in memory for the operand to be read.
NodeId tile_holder(const Graph& graph, const ContractionOperand& operand);

// What one step of a tile takes.
struct TileStep {
  int rows;
  int depth;  // In elements. The copies always take 128 bytes.
  // Neighbouring taps on the last axis that share one copy of the windows, which then runs through the padding too.
  int shared_taps = 1;

  // For hopper_gemm.cuh's B: the neighbouring rows that go to one lane, and the blocks that each copy a part of a tile.
  struct Dealing {
    int lanes, blocks;
  };
  std::optional<Dealing> dealing = {};
  // For hopper_windows.cuh's A: a matrix's rows that are 8 apart land side by side.
  bool is_strided = false;
};

std::string tile_reader(KernelBuilder& builder, const ContractionOperand& operand, const TileStep& step);

// Why the copy engine cannot read these windows; nothing if it can.
std::optional<std::string> check_windows(const operand::Windows& windows);

}  // namespace ingot
