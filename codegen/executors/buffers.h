#pragma once

#include "codegen/executors/fusion.h"

namespace ingot {

// Gives every output and state update a computed node of its own, adding copies where needed.
void separate_roots(Graph& graph);

struct Placement {
  Storage storage;
  // New state, or what a turn leaves, that could not be written in place: from and to. Each region's is copied at its
  // end.
  std::map<int, std::vector<std::pair<BufferId, BufferId>>> commits;
};

// Adds a buffer to the plan for each node that passes through memory.
Placement assign_buffers(const Graph& graph, const Fusion& fusion, Plan& plan);

}  // namespace ingot
