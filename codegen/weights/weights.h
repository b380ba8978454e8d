#pragma once

#include "codegen/graph/graph.h"
#include "codegen/plan/weight_layout.h"

namespace ingot {

// `transforms` has one output for each weight, computed from its stored tensors.
WeightLayout layout_of(const Graph& transforms);

// Evaluates one weight at a time on each core, so memory stays far below the model's size.
// Gives a warning for each weight with values that do not fit its type.
std::vector<std::string> write_weights(const Graph& transforms, const WeightLayout& layout, const Path& file);

}  // namespace ingot
