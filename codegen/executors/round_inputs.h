#pragma once

#include "codegen/graph/graph.h"

namespace ingot {

// For a target whose tensor cores take 8-bit codes: rounds the inputs of the large products whose weights allow it.
Graph round_inputs(const Graph& graph);

}  // namespace ingot
