// Packed operands as threads read them. See runtime/shipped/kernels/packed_rows.h.
#pragma once

#include "codegen/kernels/builder/kernel_builder.h"

namespace ingot {

// A PackedRows for a Packed node.
std::string packed_rows(KernelBuilder& builder, NodeId operand);

// A lambda of (batch, row, group) for its scales, which are input 1, or its zeros.
std::string factor_function(KernelBuilder& builder, NodeId operand, size_t input);

// The type of its scales or its zeros, as above. Those that it lacks, or a plain operand's, are the cheapest that
// serve.
DType factor_type(const Graph& graph, NodeId operand, size_t input);

// How many codes share a scale, as the kernels take it: more than any depth where a whole row does.
int group_size(const Node& operand);

// Makes an epilogue of `lanes` sums multiply them by the scales of the operand's rows first.
std::string with_row_scales(KernelBuilder& builder, const std::string& epilogue, int lanes, NodeId operand);

}  // namespace ingot
