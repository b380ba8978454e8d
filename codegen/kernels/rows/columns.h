#pragma once

// Reductions whose rows run down the columns of what they read. Neighbouring lanes take neighbouring results.

#include "codegen/kernels/builder/group.h"

namespace ingot {

// It takes a group that reads its input once, and stores only results.
bool reduces_down_columns(const Lowering& lowering, const Group& group);

void generate_columns(const Lowering& lowering, const Group& group);

}  // namespace ingot
