// The user's names for inputs and outputs, from the export's pytree specs.
#pragma once

#include <string>
#include <vector>

#include "codegen/support/json.h"

namespace ingot {

// One name for each returned leaf, in order: "logits", "hidden_states.2", "output_0".
std::vector<std::string> output_names(const Json& graph_module);

// For each argument leaf in order, the lower-case names by which a guard may refer to it.
std::vector<std::vector<std::string>> argument_aliases(const Json& graph_module);

// The innermost module of a node, such as "encoder.layer.0.output.dense".
std::string layer_of(const Json& node);

}  // namespace ingot
