// Each function adds the launches for one contraction and its epilogue to the plan.
#pragma once

#include "codegen/kernels/builder/group.h"

namespace ingot {

void generate_hopper_gemm(const Lowering& lowering, const Group& group);
// For packed weights, and for groups.
void generate_swapped_gemm(const Lowering& lowering, const Group& group);
// Without `tf32`, float32 is multiplied exactly.
void generate_warp_gemm(const Lowering& lowering, const Group& group, bool tf32);
void generate_portable_gemm(const Lowering& lowering, const Group& group);

}  // namespace ingot
