// Each function adds the launches for one group to the plan.
#pragma once

#include "codegen/kernels/builder/group.h"

namespace ingot {

void generate_pointwise(const Lowering& lowering, const Group& group);
void generate_scan(const Lowering& lowering, const Group& group);
void generate_sort(const Lowering& lowering, const Group& group);
void generate_sample(const Lowering& lowering, const Group& group);
void generate_routine(const Lowering& lowering, const Group& group);
// Copies the destination first, unless the result shares its buffer.
void generate_scatter(const Lowering& lowering, const Group& group);
void generate_copy(const Lowering& lowering, BufferId from, BufferId to, const std::string& layer);
// `place` has one position: the offset in `from` of each of the elements of `to`.
void generate_strided_copy(const Lowering& lowering, BufferId from, const op::View& place, BufferId to,
                           const std::string& layer);

}  // namespace ingot
