// Each function adds the launches for one attention node to the plan.
#pragma once

#include "codegen/kernels/builder/group.h"

namespace ingot {

void generate_hopper_attention(const Lowering& lowering, const Group& group);
void generate_warp_attention(const Lowering& lowering, const Group& group);

}  // namespace ingot
