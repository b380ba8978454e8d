#pragma once

#include <vector>

#include "codegen/graph/graph.h"

namespace ingot {

// Has the parts of a concatenation written into one buffer, where it would be stored anyway or has too many parts to
// test for each element. Concatenations that start with the same parts share that buffer.
Graph assemble_concats(const Graph& graph, const std::vector<bool>& realized);

}  // namespace ingot
