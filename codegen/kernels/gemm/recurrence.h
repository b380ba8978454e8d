#pragma once

#include "codegen/kernels/builder/group.h"

namespace ingot {

// Whether the layer's weights fit the blocks that would share them.
bool can_keep_recurrent_weights(const Node& node, const Target& target);
void generate_recurrence(const Lowering& lowering, const Group& group);

}  // namespace ingot
