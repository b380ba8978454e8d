#pragma once

#include "codegen/kernels/builder/kernel_builder.h"

namespace ingot {

// A row that is not reduced is spread over any number of threads, which are counted in an int.
constexpr int64_t kWidestUnreducedRow = 1 << 30;

// Adds the launches for a group whose elements form rows.
void generate_rows(const Lowering& lowering, const Group& group);

// Writes all of a group's work, on up to `most_rows` rows, for one block of another kernel. `wait` is how that waits.
void write_rows_in_one_block(KernelBuilder& builder, const Group& group, int threads, int most_rows,
                             std::string_view wait);

}  // namespace ingot
