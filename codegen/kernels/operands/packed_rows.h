// Packed operands as threads read them. See runtime/shipped/kernels/packed_rows.h.
#pragma once

#include "codegen/kernels/builder/kernel_builder.h"

namespace ingot {

// A PackedRows for a Packed node.
std::string packed_rows(KernelBuilder& builder, NodeId operand);

// A lambda of (batch, row, group) for its scales, which are input 1, or its zeros.
std::string factor_function(KernelBuilder& builder, NodeId operand, size_t input);

}  // namespace ingot
