// The quantised formats of Hugging Face folders, bit by bit.
#pragma once

#include "codegen/frontends/checkpoint/shards.h"

namespace ingot {

// One layer's weight, packed. exporter/quantised_layers.py writes the recipe.
Value read_quantised(Graph& graph, const Shards& shards, const Json& recipe, DType dtype);

}  // namespace ingot
