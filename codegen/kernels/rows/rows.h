#pragma once

#include "codegen/kernels/builder/group.h"

namespace ingot {

// Adds the launches for a group whose elements form rows.
void generate_rows(const Lowering& lowering, const Group& group);

}  // namespace ingot
