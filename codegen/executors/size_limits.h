#pragma once

#include <vector>

#include "codegen/graph/graph.h"

namespace ingot {

// Conditions under which no count of elements, and so no size in bytes, stride or grid, outgrows 64 bits. Products are
// taken in doubles, and each may rely on those before it, so a run checks them first and in order.
std::vector<Requirement> size_limits(const Graph& graph);

}  // namespace ingot
