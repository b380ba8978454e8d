// Each function adds the launches for one attention node to the plan.
#pragma once

#include "codegen/kernels/builder/group.h"

namespace ingot {

void generate_hopper_attention(const Lowering& lowering, const Group& group);
void generate_warp_attention(const Lowering& lowering, const Group& group);

enum class PagedTier : uint8_t { kHopper, kWarp, kPortable };
void generate_paged_attention(const Lowering& lowering, const Group& group, PagedTier tier);
// The nodes that its q, k and v are read from.
std::vector<NodeId> paged_operand_holders(const Graph& graph, NodeId id);

}  // namespace ingot
