// A contraction's operands as the copy engine brings them. See runtime/shipped/kernels/hopper_operands.cuh.
#pragma once

#include "codegen/kernels/builder/kernel_builder.h"
#include "codegen/kernels/operands/operand.h"

namespace ingot {

// The node that must be in memory for the operand to be read.
NodeId tile_holder(const Graph& graph, const ContractionOperand& operand);

// The reader that copies `rows` rows of one step of `step_depth` elements.
std::string tile_reader(KernelBuilder& builder, const ContractionOperand& operand, int rows, int step_depth);

}  // namespace ingot
