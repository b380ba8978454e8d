// Each function adds the launches for one contraction and its epilogue to the plan.
#pragma once

#include "codegen/kernels/builder/group.h"

namespace ingot {

void generate_hopper_gemm(const Lowering& lowering, const Group& group);
void generate_warp_gemm(const Lowering& lowering, const Group& group);
void generate_portable_gemm(const Lowering& lowering, const Group& group);

}  // namespace ingot
