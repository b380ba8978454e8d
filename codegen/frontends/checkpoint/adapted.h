// The two ways in which an adapter changes a model: beside its weights, or within them.
#pragma once

#include "codegen/frontends/checkpoint/adapter.h"
#include "codegen/graph/graph.h"

namespace ingot {

// A step of generation in which each token takes one of the adapters, or none; see step::kPositions.
Graph with_adapters(const Graph& graph, const std::vector<Adapter>& adapters);

// Weight transforms that add the adapter to each stored tensor as they read it.
Graph with_adapter_merged(const Graph& transforms, const Adapter& adapter);

}  // namespace ingot
