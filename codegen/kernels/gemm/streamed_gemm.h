// The launches of runtime/shipped/kernels/streamed_gemm.h, which stand in for a tier's own at very few rows.
#pragma once

#include "codegen/kernels/builder/group.h"

namespace ingot {

// Up to how many rows they take the group's product; 0 if they never do.
int most_streamed_rows(const Lowering& lowering, const Group& group);
// Up to how many of those they can have a prologue.
int most_folded_rows(const Lowering& lowering, const Group& group);

// The node whose elements they stage: the product's rows, or their codes.
NodeId staged_operand(const Graph& graph, const Group& group);

// Each block does all the work of `prologue`, if there is one, and keeps the staged operand to itself.
void generate_streamed_gemm(const Lowering& lowering, const Group& group, const Group* prologue);

}  // namespace ingot
