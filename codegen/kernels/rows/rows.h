#pragma once

#include "codegen/kernels/builder/group.h"

namespace ingot {

// A row that is not reduced is spread over any number of threads, which are counted in an int.
constexpr int64_t kWidestUnreducedRow = 1 << 30;

// Adds the launches for a group whose elements form rows.
void generate_rows(const Lowering& lowering, const Group& group);

}  // namespace ingot
