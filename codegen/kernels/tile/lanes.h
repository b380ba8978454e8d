// How many neighbouring elements a thread takes at once.
#pragma once

#include "codegen/kernels/builder/group.h"

namespace ingot {

// The most lanes, up to a 16-byte access of the type, that divide `size`.
int widest_lanes(Expr size, DType dtype);

// The narrowest float that the nodes read or write, or else their narrowest type.
DType access_type(const Lowering& lowering, const std::vector<NodeId>& nodes);

}  // namespace ingot
